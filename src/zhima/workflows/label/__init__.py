"""`zhima label`: a session of labelling, and the head that learns from it in the background."""
