"""The steps from raw text to a pretrained model, and the commands that look at them."""
