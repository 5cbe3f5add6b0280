# MOVED
from tiercel.config.paths import is_absent as is_absent
