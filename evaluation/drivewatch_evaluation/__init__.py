"""Measuring a bundle: replay, alarm metrics, safety trials, detection metrics and reports."""
