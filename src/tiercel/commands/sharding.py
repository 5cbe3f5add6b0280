# MOVED
from tiercel.config.options import MOST_SHARDS as MOST_SHARDS
