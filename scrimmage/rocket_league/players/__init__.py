"""Players, and the views through which they play. A view is a player's observation and action settings.

- view.py defines a view, and adapter.py runs one that differs from the game's own.
- guests.py puts such views into a game: a guest drives cars, and a teacher only observes them.
- resolver.py decides which players need that, and run_views.py does so for a training run.
"""
