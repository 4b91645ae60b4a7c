"""Trajectories, advantages and the experience buffer."""
