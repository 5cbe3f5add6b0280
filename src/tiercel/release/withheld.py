# MOVED
from tiercel.release.deploys import Withheld as Withheld
