"""lcov.info, by coverage.py's reporter."""

from __future__ import annotations

import io

from coverage import Coverage
from coverage.lcovreport import LcovReporter

from tiercel.coverage.reports.outcome import Outcome


def record(coverage: Coverage, outcome: Outcome) -> bytes:
    """One file's part. The report is these, one after another."""
    text = io.StringIO()
    LcovReporter(coverage).lcov_file(outcome.filename, outcome, outcome.analysis, text)
    return text.getvalue().encode()
