# MOVED
from tiercel.audit.uncollected import Layout as Layout
