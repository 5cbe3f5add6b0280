"""Item definitions, named by their content."""
