"""Bots on their way in and out: importing, growing and exporting."""
