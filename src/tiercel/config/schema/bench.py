# MOVED
from tiercel.config.schema import MOST_SAMPLES as MOST_SAMPLES
from tiercel.config.schema import MOST_WARMUPS as MOST_WARMUPS
from tiercel.config.schema import Benchmark as Benchmark
