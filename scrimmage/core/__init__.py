"""Plain data and small tools that every other room uses."""
