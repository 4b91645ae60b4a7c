"""Runs RLGym's parts in the built-in game, and compares ported parts with their RLGym originals."""
