"""CARLA as a source of frames. Needs the `carla` extra."""
