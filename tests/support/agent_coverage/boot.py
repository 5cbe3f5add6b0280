"""Stands in for the agent's `boot.py`: starts measuring, and then runs the real one in its place."""

import os
import sys

# Under the agent's name, the observer takes what the copy does for Tiercel's doing, and not for a test's.
_COPY = "_tiercel_agent.copy"
_folder = os.path.dirname(__file__)
if _COPY not in sys.modules:
    sys.modules[_COPY] = type(sys)(_COPY)
    sys.modules[_COPY].__path__ = [os.path.join(_folder, "copy")]
    sys.modules["_tiercel_agent"] = sys.modules[_COPY]  # imports need a top-level package until the real one comes
    __import__(f"{_COPY}.measuring", fromlist=["start"]).start(_folder)
    del sys.modules["_tiercel_agent"]
__file__ = os.path.join(sys.modules[f"{_COPY}.measuring"].settings["agent"], "boot.py")
if sys.path[0] == os.path.realpath(_folder):
    sys.path[0] = os.path.dirname(__file__)
with open(__file__, "rb") as _file:
    _code = compile(_file.read(), __file__, "exec")
exec(_code)
