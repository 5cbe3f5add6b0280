"""The reporter: the one process that holds the merged data and writes every report.

It leans on coverage.py's internals, which is why Tiercel's own coverage.py is bound to one minor version.
"""
