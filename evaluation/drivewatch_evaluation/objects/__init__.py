"""Measuring the object checker on labelled images. Needs the `train` extra."""
