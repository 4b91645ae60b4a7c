"""Imports other trainers' checkpoints, and exports policies to ONNX."""
