"""Algorithms that turn collected data into better actors."""
