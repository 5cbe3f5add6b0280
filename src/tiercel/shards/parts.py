# MOVED
from tiercel.shards.runs import JOINED as JOINED
