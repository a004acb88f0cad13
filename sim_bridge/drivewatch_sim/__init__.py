"""Sources of frames behind one interface, and the scenarios that script them."""
