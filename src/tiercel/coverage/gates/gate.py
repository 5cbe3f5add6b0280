# MOVED
from tiercel.coverage.gates.gaps import arrow as arrow
from tiercel.coverage.gates.gaps import spans as spans
from tiercel.coverage.gates.threshold import describe_ratio as counted
from tiercel.evidence.gate import Gate as Gate
