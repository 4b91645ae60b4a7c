"""Timings and long learning runs. Run one with `python dev.py bench NAME`."""
