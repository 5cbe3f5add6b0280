# MOVED
from tiercel.site.model import fill as fill
