# MOVED
from tiercel.changes.selection import affected as affected
from tiercel.changes.selection import narrowed as narrowed
