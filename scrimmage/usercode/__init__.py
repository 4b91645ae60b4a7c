"""The user's Python files: a snapshot of their text, importing from it, and trust."""
