# MOVED
from tiercel.changes.owners import Owners as Places
