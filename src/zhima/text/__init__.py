"""Text to token ids, with no torch."""
