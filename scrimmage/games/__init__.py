"""Games as batches: the protocol, the adapters for single envs, and the worker loop."""
