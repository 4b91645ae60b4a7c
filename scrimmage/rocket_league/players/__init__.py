"""Players' views of the game, other people's bots, and the built-in ones."""
