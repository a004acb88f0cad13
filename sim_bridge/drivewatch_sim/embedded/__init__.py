"""A small driving world that needs no GPU, display or server."""
