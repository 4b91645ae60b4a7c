"""The built-in game: its state, rules, scoreboard and config."""
