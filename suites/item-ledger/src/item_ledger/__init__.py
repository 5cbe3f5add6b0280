"""Ownership of items and coins."""
