"""`scrimmage check`: what a game is like, and whether a port equals its original."""
