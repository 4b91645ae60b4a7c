"""Self-contained pages: the report on runs, and the replay."""
