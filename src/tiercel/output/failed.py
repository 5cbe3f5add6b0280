# MOVED
from tiercel.runner.last_failures import WHOLE_PROJECT as WHOLE
from tiercel.runner.last_failures import LastFailures as LastFailures
