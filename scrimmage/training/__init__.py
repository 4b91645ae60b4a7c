"""From a config to a session: the run folder, saving, evaluation and callbacks."""
