"""Whole jobs, as the commands and the Python API run them."""
