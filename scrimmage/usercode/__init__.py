"""The user's Python files: a snapshot of their text, and importing from it."""
