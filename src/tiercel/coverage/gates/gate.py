# MOVED
from tiercel.coverage.report import arrow as arrow
from tiercel.coverage.report import counted as counted
from tiercel.coverage.report import spans as spans
from tiercel.evidence.gate import Gate as Gate
