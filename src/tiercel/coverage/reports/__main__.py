import gc
import sys

from tiercel.agent.analyst.wire import serve

if __name__ == "__main__":
    gc.disable()  # it holds many small tuples and makes no cycles, so collecting would only cost time

    from tiercel.coverage.reports.service import Reporter

    serve(Reporter(*sys.argv[1:]))
