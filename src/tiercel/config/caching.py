# MOVED
from tiercel.config.sections import cache_max_age as max_age
from tiercel.config.sections import cache_max_size as max_size
