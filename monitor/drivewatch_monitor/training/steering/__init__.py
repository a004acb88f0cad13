"""Training the steering monitor's second opinion."""
