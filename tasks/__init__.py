"""This repository's own chores. They are not part of the installed package."""
