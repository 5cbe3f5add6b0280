# MOVED
from tiercel.coverage.gates.threshold import ThresholdGates as FloorGates
from tiercel.coverage.gates.threshold import exact as exact
