# MOVED
from .real_os import SPAWNS as SPAWNS
from .real_os import is_python as is_python
