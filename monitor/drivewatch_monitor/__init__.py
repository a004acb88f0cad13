"""Monitors that judge what the camera shows."""
