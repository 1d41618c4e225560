"""Reading the user's files and a model folder's metadata, with no torch."""
