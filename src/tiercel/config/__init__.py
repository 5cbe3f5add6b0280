"""Reads and validates the configuration, and joins it with what the tree holds. Nothing else reads TOML."""
