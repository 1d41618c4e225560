"""What a model does with one input, and where it goes wrong on many, as data for the pages."""
