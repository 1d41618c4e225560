"""A demonstration, on support tickets that are model-written and model-labelled."""
