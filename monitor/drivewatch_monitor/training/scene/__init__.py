"""Fitting the scene monitor. Needs the `train` extra."""
