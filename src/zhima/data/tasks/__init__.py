"""The files of each task: their layouts, their columns and their labels."""
