# MOVED
from ..observer.programs import SPAWNS as SPAWNS
from ..observer.programs import is_python as is_python
