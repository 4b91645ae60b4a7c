"""Scrimmage under rlgym-learn's LearningCoordinator."""
