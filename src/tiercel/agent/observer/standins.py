# MOVED
from .real_os import stand_in as stand_in
