# MOVED
from tiercel.coverage.measured_files import has_coverage as has_coverage
from tiercel.coverage.measured_files import not_sources as not_sources
