# MOVED
from tiercel.config.schema import Login as Login
from tiercel.config.schema import Service as Service
from tiercel.config.schema import Sweep as Sweep
