"""Collecting from a vector game: all games in one object, on the learner's device."""
