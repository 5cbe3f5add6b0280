"""Tiercel."""
