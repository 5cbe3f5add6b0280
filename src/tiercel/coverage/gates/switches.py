# MOVED
from tiercel.coverage.gates.threshold import GateVariables as Switches
