"""A game: walk a map, pick up items, grow stronger."""
