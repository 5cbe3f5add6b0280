import os
from pathlib import Path

import pytest

from tiercel.coverage.sources import Inventory, Tree


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve() / "workspace"


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x = 1\n")


def inventory(root, *sources, python="python", skip=()):
    return Inventory(Path(python), root, tuple(root / s for s in sources), tuple(root / s for s in skip))


def owners(tree):
    return {source.name: source.owner.python.name for source in tree.scan().values()}


def test_every_python_file_counts_but_for_tests_and_what_tools_made(root):
    counted = {"a.py", "no-init/deep/b.v2.py", "gui.pyw"}
    make(root, *counted, "notes.txt", ".#a.py", ".git/h.py", "x/node_modules/n.py", "x/__pycache__/c.py")
    make(
        root,
        "env/pyvenv.cfg",
        "env/v.py",
        "conda/conda-meta/history",
        "conda/c.py",
        "tests/t.py",
        "test_a.py",
    )

    assert owners(Tree(root, [inventory(root, ".", skip=["tests", "test_a.py"])])).keys() == counted


def test_the_innermost_source_owns_a_file(root):
    make(root, "src/a.py", "src/inner/b.py", "src/one.py", "src/tests/t.py", "src/tests/kit/k.py")
    outer = inventory(root, "src", python="outer", skip=["src/tests"])
    inner = inventory(root, "src/inner", "src/one.py", "src/tests/kit", python="inner")

    for order in [outer, inner], [inner, outer]:
        assert owners(Tree(root, order)) == {
            "src/a.py": "outer",
            "src/inner/b.py": "inner",
            "src/one.py": "inner",
            "src/tests/kit/k.py": "inner",
        }


def test_a_linked_file_counts_once_and_keeps_a_name_in_the_workspace(root):
    make(root, "src/a.py", "../elsewhere/b.py", "../elsewhere/lib/c.py")
    os.symlink(root / "src/a.py", root / "src/alias.py")
    os.symlink(root.parent / "elsewhere/b.py", root / "src/b.py")
    os.symlink(root.parent / "elsewhere/lib", root / "lib")
    os.symlink(root / "nowhere.py", root / "src/broken.py")
    os.symlink(root / "src", root / "src/loop")

    assert owners(Tree(root, [inventory(root, "src", "lib")])).keys() == {"src/a.py", "src/b.py", "lib/c.py"}


def test_another_kind_of_file_is_found_only_among_the_sources(root):
    make(root, "src/page.html", "src/tests/page.html", "page.html")
    tree = Tree(root, [inventory(root, "src", skip=["src/tests"])])

    assert tree.find(str(root / "src/page.html")).name == "src/page.html"
    for name in "src/tests/page.html", "page.html", "src/absent.html":
        assert tree.find(str(root / name)) is None
