"""Safety trials: a controller drives the same scenarios with the supervisor off and on."""
