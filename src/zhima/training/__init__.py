"""The trainer, and the steps from a labelled file to a saved model."""
