"""How each task's examples lie in a table. A reader here knows no head, loss or metric."""
