# MOVED
from tiercel.coverage.gates.fail_under import Requirements as Thresholds
