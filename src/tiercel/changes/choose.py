# MOVED
from tiercel.changes.selection import choose as choose
from tiercel.changes.selection import scope as scope
