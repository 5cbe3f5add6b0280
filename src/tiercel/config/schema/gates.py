# MOVED
from tiercel.config.schema import Gates as Gates
from tiercel.config.schema import Thresholds as Floors
