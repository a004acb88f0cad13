"""Measuring a bundle: its alarms, and whether they keep the car in its lane."""
