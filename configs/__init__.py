"""The default settings, the scenarios and the bundle for the embedded world."""
