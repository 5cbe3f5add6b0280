"""The native driver on Python 3.12 and later: `sys.monitoring` events that are switched off once seen."""
