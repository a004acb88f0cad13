"""Fitting monitors: data sets, augmentation and training. Most of it needs the `train` extra."""
