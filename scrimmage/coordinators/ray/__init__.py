"""Collecting on a Ray cluster."""
