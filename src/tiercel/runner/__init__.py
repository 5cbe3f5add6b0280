"""Runs a graph. Each command that runs tests has a file here, which gives the graph its shape."""
