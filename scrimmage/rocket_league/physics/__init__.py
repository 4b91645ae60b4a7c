"""The simulators, and the field's measures."""
