"""Builds of local packages: what each one read, what it gave, and whether it still holds."""
