"""The parts that a config names: observations, rewards, starts, endings and actions."""
