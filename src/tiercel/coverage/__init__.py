"""Merges coverage data, writes the reports and judges the gates. Start at `merge`."""
