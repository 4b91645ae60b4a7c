"""Matches, the ladder, replays and the RLBot export."""
