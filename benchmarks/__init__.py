"""Speed, memory and accuracy, beside transformers. Run them with nothing else running."""
