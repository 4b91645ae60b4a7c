"""Reading, layering and writing configs."""
