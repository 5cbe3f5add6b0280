"""A release knows the pages of a report, and takes a withheld source out of them.

Earlier releases of Tiercel wrote the pages of `coverage html`, so each test has those too.
"""

import shutil
from types import SimpleNamespace

import pytest

from support.merge.project import Project
from tiercel.release import signatures
from tiercel.release.pages import Pages, timeless

WITHHELD = "src/game/dragön's #1.py"
SOURCES = {"src/a.py": "def fine():\n    return '<a>' < 'é'\n", WITHHELD: "def hoard(): pass\n", "src/z.py": "x = 1\n"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pages"))
    project.write(SOURCES)
    project.measure()
    project.run("-m", "coverage", "html", f"--data-file={project.out / '.coverage'}", "-d", project.out / "earlier")
    (project.out / "earlier/status.json").unlink()
    for name in "html", "earlier":
        (project.out / name / "report.json").write_text('{"format": 1, "generator": "tiercel"}')
    return project


@pytest.fixture(params=["html", "earlier"])
def folder(project, request):
    return project.out / request.param


def bundle(root, folder):
    """The files that ship, of a report that may be older than the sources."""
    outputs = SimpleNamespace(withheld=True, content_may_leak=lambda name: False)
    found = SimpleNamespace(folder=folder, stale=True, record=None)
    return dict(Pages(root, outputs, lambda name: name != WITHHELD).files(found))


def source_pages(files):
    return sorted(name.split("_", 2)[2] for name in files if name.endswith("_py.html"))


def test_a_withheld_source_loses_its_page_its_name_and_its_functions(project, folder):
    files = bundle(project.root, folder)

    assert source_pages(files) == ["a_py.html", "z_py.html"]
    assert [name for name, content in files.items() if b"drag" in content or b"hoard" in content] == []
    assert b"withheld" in files["index.html"] and b"fine" in files["function_index.html"]


def test_a_page_of_code_that_has_since_changed_is_left_out(project, folder, tmp_path):
    shutil.copytree(project.root / "src", tmp_path / "src")
    (tmp_path / "src/z.py").write_text("x = 2\n")

    assert source_pages(bundle(tmp_path, folder)) == ["a_py.html"]


@pytest.mark.parametrize("index", ["index.html", "function_index.html"])
def test_a_stray_index_is_recognised_with_the_files_that_it_names(folder, index):
    content = (folder / index).read_bytes()

    (read,) = (read for signature, read in signatures.LISTING if signature(content))

    assert set(read(content)) == SOURCES.keys()


def test_a_stray_page_shows_its_neighbours(folder):
    (page,) = folder.glob("*_a_py.html")

    assert set(signatures.neighbours(page.read_bytes())) == {"dragön's #1_py"}


def test_the_time_can_be_taken_out_of_each_page(folder):
    for page in folder.glob("*.html"):
        assert b"created at" in page.read_bytes() and b"created at" not in timeless(page.read_bytes())
