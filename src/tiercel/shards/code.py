# MOVED
from tiercel.shards.checkout import Checkout as Checkout
from tiercel.shards.checkout import large_digests as large_digests
from tiercel.shards.checkout import python_version as python_version
