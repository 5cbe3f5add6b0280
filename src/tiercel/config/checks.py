# MOVED
from tiercel.config.model import CHECKS as CHECKS
