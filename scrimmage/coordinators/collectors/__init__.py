"""Collectors in other processes, which act for their own games. Ray and the workers that act share this code."""
