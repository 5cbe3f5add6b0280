"""Starts the processes that run tests and commands, gives them their variables, and watches them."""
