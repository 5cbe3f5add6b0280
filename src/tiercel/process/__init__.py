"""Starts and watches the processes of each batch, and tells listeners what happens."""
