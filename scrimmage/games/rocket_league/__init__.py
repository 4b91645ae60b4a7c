"""Rocket League, on RocketSim."""
