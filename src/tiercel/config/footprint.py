# MOVED
from tiercel.config.footprints import choose_footprint as choose_footprint
