# MOVED
from ..network import RULE as RULE
from ..network import attempts as attempts
from ..network import guard as guard
