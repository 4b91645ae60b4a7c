"""Acting, lineups, the iteration and when to save."""
