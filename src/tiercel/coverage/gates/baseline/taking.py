# MOVED
from tiercel.coverage.gates.baseline.proof import changed_during_run as changed_during_run
from tiercel.coverage.gates.baseline.proof import changed_since as changed_since
from tiercel.coverage.gates.baseline.proof import differences as differences
from tiercel.coverage.gates.baseline.proof import head as head
from tiercel.coverage.gates.baseline.proof import history_problems as history_problems
from tiercel.coverage.gates.baseline.proof import take as take
from tiercel.coverage.gates.baseline.proof import tracked_files as tracked_files
