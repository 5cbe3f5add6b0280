# MOVED
from tiercel.kubernetes.outbox import MOST_BYTES as MOST_BYTES
