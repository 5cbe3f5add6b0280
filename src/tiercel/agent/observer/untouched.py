# MOVED
from .real_os import os as os
