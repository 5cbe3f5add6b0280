# MOVED
from tiercel.coverage.gates.baseline.gate import excluded_code as excluded
