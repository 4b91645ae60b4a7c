"""Stores trees of arrays and JSON values, safely."""
