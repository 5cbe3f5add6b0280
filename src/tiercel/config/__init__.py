"""TOML to frozen, typed values, and every message about a bad table. Nothing else reads TOML."""
