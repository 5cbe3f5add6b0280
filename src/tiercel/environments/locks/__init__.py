"""Follows the lock files of uv, Poetry, PDM and Pipenv, and pylock.toml."""
