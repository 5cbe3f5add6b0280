# MOVED
from tiercel.process.secrets import copy_junit as copy_junit
