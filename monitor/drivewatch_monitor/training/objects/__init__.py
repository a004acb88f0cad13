"""Training a detector and fitting its scores. Needs the `train` extra."""
