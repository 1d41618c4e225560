"""Readers that turn a table into each task's examples. They know no head, loss or metric."""
