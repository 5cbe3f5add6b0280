"""The native driver on Python 3.10 and 3.11: probes in the bytecode that switch themselves off."""
