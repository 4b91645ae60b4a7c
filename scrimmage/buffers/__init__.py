"""Rollouts, their advantages, and the batches that learners take from them."""
