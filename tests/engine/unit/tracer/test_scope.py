import pytest

from tiercel.agent.tracer.scope import Scope


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve()


@pytest.mark.parametrize(
    ("name", "measured"),
    [
        ("src/a.py", True),
        ("src2/a.py", False),
        ("src/tests/a.py", False),
        ("env/lib/a.py", False),
        ("env/lib/shop/a.py", True),
        ("tool.py", True),
    ],
)
def test_the_innermost_listed_path_decides(root, name, measured):
    sources = [str(root / path) for path in ("src", "env/lib/shop", "tool.py")]
    scope = Scope(sources, skip=[str(root / "src/tests"), str(root / "env")])

    assert scope.holds(str(root / name)) is measured


def test_links_and_dots_are_resolved(root):
    (root / "src/deep").mkdir(parents=True)
    (root / "folder").symlink_to(root / "src/deep")
    (root / "file.py").symlink_to(root / "src/a.py")
    scope = Scope([str(root / "src")], [])

    for spelling in "folder/../a.py", "file.py", "src//./a.py":
        assert scope.resolve(f"{root}/{spelling}") == str(root / "src/a.py")


def test_the_modules_file_wins_only_under_the_same_base_name(root):
    scope = Scope([str(root)], [])

    assert scope.resolve("/old/a.py", root / "a.pyc") == str(root / "a.py")
    assert scope.resolve("/old/b.py", root / "a.py") == ""


@pytest.mark.parametrize("name", ["", "<string>", "/nul\0.py"])
def test_what_names_no_file_is_not_measured(root, monkeypatch, name):
    monkeypatch.chdir(root)

    assert Scope([str(root)], []).resolve(name) == ""
