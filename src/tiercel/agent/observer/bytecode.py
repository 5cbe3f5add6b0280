# MOVED
from .look import drop_if_stale as drop_if_stale
