"""What owns the game processes and calls the controller."""
