# MOVED
from .choice import too_old as objection  # noqa: F401
