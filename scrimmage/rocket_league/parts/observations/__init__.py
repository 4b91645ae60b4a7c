"""Ready observations."""
