"""What a model is asked to do: features in, losses and predictions out."""
