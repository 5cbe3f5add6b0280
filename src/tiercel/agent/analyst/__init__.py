"""The merge's helper in a tests' virtualenv: it reads settings, analyses sources and decodes data files.

All three depend on the interpreter, on its coverage.py or on its plugins, so Tiercel's own cannot do them.
"""

from __future__ import annotations

import gc
import warnings


def main(args: list[str]) -> int:
    gc.set_threshold(500_000)  # syntax trees hold no cycles, and walking them for some is a tenth of the work
    warnings.simplefilter("ignore")  # the tests have met the sources' warnings; here they must not be errors

    from .service import Analyst
    from .wire import serve

    return serve(Analyst())
