# MOVED
from tiercel.shards.merge import JoinedProject as Joined
from tiercel.shards.merge import MergeInput as Gathered
