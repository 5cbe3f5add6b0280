# MOVED
from tiercel.cache.explanations import Hit as Hit
from tiercel.cache.explanations import Miss as Miss
