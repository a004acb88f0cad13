"""The steering monitor: it tells whether the steering is at risk, whatever the picture looks like."""
