"""The local coordinator's second mode, in which each worker acts for its own games."""
