# MOVED
from tiercel.sweep.responses import Output as Output
