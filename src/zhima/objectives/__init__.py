"""The parts of a pretraining recipe: how examples are cut, what is hidden in them, and the losses."""
