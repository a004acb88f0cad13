"""Commands that call nodes in lock step, in one process."""
