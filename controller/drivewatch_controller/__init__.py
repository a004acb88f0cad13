"""DAVE-II steering and the safety supervisor."""
