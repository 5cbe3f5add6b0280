# MOVED
from tiercel.environments.indexes.mirrors import check_lockable as check_lockable
