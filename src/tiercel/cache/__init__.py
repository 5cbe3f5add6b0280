"""Stores passed pieces with what they depend on, and finds those for which none of that changed."""
