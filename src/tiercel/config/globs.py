# MOVED
from tiercel.config.paths import find_glob as find
from tiercel.config.paths import glob_matcher as matcher
