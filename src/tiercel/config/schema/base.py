# MOVED
from tiercel.config.schema import Section as Section
