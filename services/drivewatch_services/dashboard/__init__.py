"""The live dashboard: one more subscriber, with a read-only web page."""
