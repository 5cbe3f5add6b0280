"""Every private API of pytest, coverage.py and CPython that Tiercel uses, each checked before it is relied on."""
