# MOVED
from tiercel.audit import Finding as Finding
