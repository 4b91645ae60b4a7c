"""A Gymnasium `VectorEnv` as a game. All of this runs on numpy arrays and on tensors, and never imports torch."""
