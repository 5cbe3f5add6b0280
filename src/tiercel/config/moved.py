# MOVED
from tiercel.config.domains import moved_levels as moved_levels
