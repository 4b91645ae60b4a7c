"""Ready rewards."""
