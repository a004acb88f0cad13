"""Commands for setting up beside CARLA."""
