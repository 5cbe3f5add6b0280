# MOVED
from tiercel.shards.runs import SHARD_ARCS as ARCS
from tiercel.shards.runs import Seal as Seal
from tiercel.shards.runs import essential_files as essentials
from tiercel.shards.runs import write_seal as write
