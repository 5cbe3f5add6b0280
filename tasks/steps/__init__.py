"""Checks and times cached tasks with real tools."""
