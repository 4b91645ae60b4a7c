"""Players, and the views through which they play. A view is a player's observation and action settings.

- view.py defines a view, and adapter.py runs one that differs from the game's own.
- guests.py puts such views into a game: a guest drives cars, and a teacher only observes them.
- comparing.py tells whether two views are the same. hosting.py moves an RLGym env to where it can take in a guest.
- resolver.py decides which players need that, and run_views.py does so for a training run.
- donors.py decides whether a warm start can take a bot's weights.
"""
