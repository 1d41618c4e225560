"""Choosing how to read a text: views of pretrained models, compared by one linear head on their vectors."""
