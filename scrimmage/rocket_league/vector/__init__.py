"""The built-in game as a Gymnasium `VectorEnv` with tensors."""
