"""Finds the command by which a repository runs its tests, by reading the files of its tools. Nothing is run."""
