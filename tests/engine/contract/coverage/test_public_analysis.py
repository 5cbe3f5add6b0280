"""Where coverage.py's internals are not as expected, its public API gives the same lines and branches."""

import pytest
from msgspec.structs import replace

from support.merge.history import History
from support.merge.samples import SCRIPT, SOURCES
from tiercel.errors import EvidenceError

# coverage.py's own modules have imported the class by then, so only the analyst misses it.
HIDE = "import coverage.python\ndel coverage.python.PythonFileReporter"


@pytest.fixture
def project(tmp_path, monkeypatch):
    return History(tmp_path, monkeypatch)


@pytest.mark.recent  # older JSON reports lack the functions that share a name
def test_the_lines_and_counts_are_the_same(project):
    project.write({**SOURCES, ".coveragerc": "[report]\nexclude_also = raise NotImplementedError"})
    data = project.collect(SCRIPT), (project.collect("import whole; whole.f(0)"), {"label": "unit"})
    usual = project.again(*data, stored=False).measured
    project.write({"hidden/sitecustomize.py": HIDE})
    project.environ["PYTHONPATH"] = str(project.root / "hidden")

    outcome = project.again(*data)

    assert "didn" not in next(outcome.folder.glob("html/*constructs*")).read_text()  # only internals give reasons
    assert (outcome.measured.files, outcome.measured.labelled) == (usual.files, usual.labelled)
    for name in usual.files:
        found, expected = outcome.measured.lines(name), usual.lines(name)
        assert replace(found, regions=[]) == replace(expected, regions=[])
        assert statements_by_region(found) == statements_by_region(expected)


def statements_by_region(lines):
    return sorted((region.kind, region.name, sorted(region.lines & lines.statements)) for region in lines.regions)


def test_a_source_that_cannot_be_parsed_is_still_named(project):
    project.write({"src/broken.py": "x = 1\ndef", "hidden/sitecustomize.py": HIDE})
    project.environ["PYTHONPATH"] = str(project.root / "hidden")

    with pytest.raises(EvidenceError, match=r"Cannot analyse src/broken\.py .* at line 2"):
        project.again()
