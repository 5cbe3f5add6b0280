"""The results that a run has stored."""

import msgspec

from tiercel.evidence.results import BatchResult


def batches(run):
    """By project."""
    found = (msgspec.json.decode(path.read_bytes(), type=BatchResult) for path in run.folder.glob("results/*.json"))
    return {batch.project: batch for batch in found}


def cases(run):
    """By test name."""
    return {case.id.rpartition("::")[2]: case for batch in batches(run).values() for case in batch.cases}


def outcomes(run):
    return {name: "flaky" if case.flaky else case.outcome for name, case in cases(run).items()}
