# MOVED
from tiercel.changes.impact import Affected as Affected
from tiercel.changes.impact import Impact as Reach
