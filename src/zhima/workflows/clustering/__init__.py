"""Sorting unlabelled texts into groups, and saying what each group is about."""
