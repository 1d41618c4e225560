"""Self-contained HTML pages from plain data. The scripts in `assets` do the drawing."""
