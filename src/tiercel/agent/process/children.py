# MOVED
from ..children import Measurement as Measurement
from ..children import read_config as read_config
