"""Fetching public data into the cache: outlines, thickness maps, speed, height change and radar."""
