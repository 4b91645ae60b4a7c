"""Ready starts."""
