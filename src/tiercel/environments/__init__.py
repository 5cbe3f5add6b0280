"""Virtualenvs: what each must hold, whether it still does, and making it with uv."""
