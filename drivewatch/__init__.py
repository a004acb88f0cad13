"""What every part of drivewatch shares: messages, bus, settings, bundles and drives."""
