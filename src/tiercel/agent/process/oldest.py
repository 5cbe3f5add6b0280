# MOVED
from ..oldest import COVERAGE as COVERAGE
from ..oldest import PYTEST as PYTEST
from ..oldest import PYTHON as PYTHON
from ..oldest import XDIST as XDIST
from ..oldest import spelt as spelt
