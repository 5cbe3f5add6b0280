# MOVED
from tiercel.agent.plugin.cases import MOST_GROUPS as MOST_GROUPS
