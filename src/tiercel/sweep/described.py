# MOVED
from tiercel.sweep.events import load_events as load_events
