# MOVED
from tiercel.coverage.gates.inputs import METRICS as NOUNS
from tiercel.coverage.gates.inputs import CovSettings as CovSettings
from tiercel.coverage.gates.inputs import Files as Files
from tiercel.coverage.gates.inputs import MergedCoverage as Reading
from tiercel.coverage.gates.scope import PathSet as Area
from tiercel.coverage.gates.scope import measured_sources as measured_area
from tiercel.coverage.gates.scope import own_sources as own_area
from tiercel.coverage.report import source_text as source_text
from tiercel.coverage.report import total as total
