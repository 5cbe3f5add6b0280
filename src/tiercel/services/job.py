# MOVED
from tiercel.services.settings import SweepJob as SweepJob
