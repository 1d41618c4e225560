"""The files of a labelling loop: joining them, and the sheets that a person fills in or corrects."""
