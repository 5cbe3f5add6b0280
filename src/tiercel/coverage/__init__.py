"""Merges coverage data and writes the reports. `merge` is the way in; `reports` runs in its own process."""
