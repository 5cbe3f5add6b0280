# MOVED
from tiercel.coverage.gates.baseline.gate import baseline_gate as baseline_gate
from tiercel.coverage.gates.baseline.gate import blob_id as blob_id
from tiercel.coverage.gates.baseline.gate import breaches as breaches
from tiercel.coverage.gates.baseline.gate import ignored_by_git as ignored_by_git
from tiercel.coverage.gates.baseline.gate import is_blob as is_blob
from tiercel.coverage.gates.baseline.gate import exclusion_patterns as patterns
