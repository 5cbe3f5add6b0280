"""The table that `init` writes for each layout, and what it leaves as it was."""

import os
import stat

import pytest

from support.adoption import BUILT, PACKAGE, PROJECT, init, member
from tiercel.config.load import load
from tiercel.config.packages import read_package
from tiercel.environments.recipe import recipe
from tiercel.errors import TiercelError
from tiercel.init.proposal import Proposal

LEGACY = {"setup.py": "setup(name='shop', packages=['shop'])", "shop/__init__.py": "", "tests/test_a.py": ""}


@pytest.mark.parametrize(
    ("files", "sources", "paths"),
    [
        ({"my_shop/__init__.py": "", "tests/test_a.py": ""}, ["my_shop"], ["tests"]),
        ({"src/shop/a.py": "", "testing/test_a.py": ""}, ["src"], ["testing"]),
        ({"my_shop/__init__.py": "", "my_shop/tests/test_a.py": ""}, ["my_shop"], ["my_shop/tests"]),
        ({"my_shop/__init__.py": "", "my_shop/cart_test.py": ""}, ["my_shop"], ["."]),
        ({"cart.py": "", "test_cart.py": ""}, ["cart.py"], ["."]),
        (
            {"src/a.py": "", "tests/test_a.py": "", "pytest.ini": "[pytest]\naddopts = --doctest-modules"},
            ["src"],
            ["."],
        ),
        (
            {
                "src/a.py": "",
                "tests/test_a.py": "",
                "tests/b/test_b.py": "",
                "tox.ini": "[pytest]\ntestpaths = tests/b",
            },
            ["src"],
            ["."],
        ),
        (
            {"src/a.py": "", "tests/test_a.py": "", "x/tests/test_b.py": "", "conftest.py": "collect_ignore = ['x']"},
            ["src"],
            ["."],
        ),
        (
            {"src/a.py": "", "tests/check_a.py": "", "setup.cfg": "[tool:pytest]\npython_files = check_*.py"},
            ["src"],
            ["tests"],
        ),
        (
            {
                "src/a.py": "",
                "tests/test_a.py": "",
                "build/tests/test_a.py": "",
                "pytest.ini": "[pytest]\naddopts = -ra --cov src",
            },
            ["src"],
            ["tests"],
        ),
    ],
)
def test_a_package_is_one_domain_and_names_its_tests_only_where_that_is_exact(empty, files, sources, paths):
    table = init(empty, {"pyproject.toml": PROJECT, **files})

    assert table["domains"] == {"my-shop": {"sources": sources}}
    assert table["projects"] == {"my-shop:unit": {"paths": paths, "parallel": False}}


TOX = """
[base]
deps = freezegun
[testenv]
extras = yaml, absent
deps =
    {[base]deps}
    -r{toxinidir}/more.txt  # a comment
    py{27,36}: mock
    !pypy: lxml>=4
    lint: ruff
    {env:EXTRA_DEP}
    .[fast]
"""
EXTRAS = "[project.optional-dependencies]\nyaml = []\nfast = []\n"
SETUP = "EXTRAS = dict(docs=[])\nEXTRAS['testing'] = ['mock']\nsetuptools.setup(name='shop', extras_require=EXTRAS)"


@pytest.mark.parametrize(
    ("files", "env"),
    [
        (PACKAGE, {"requirements": []}),
        (PACKAGE | {"pyproject.toml": PROJECT + "[dependency-groups]\ndev = []\ntests = []"}, {"groups": ["tests"]}),
        (
            PACKAGE | {"pyproject.toml": PROJECT + EXTRAS + "test = []", "tox.ini": "[testenv]\nextras = yaml"},
            {"extras": ["test", "yaml"]},
        ),
        (
            PACKAGE | {"requirements/tests.txt": "", "requirements/dev.txt": ""},
            {"requirements": ["-r requirements/tests.txt"]},
        ),
        (PACKAGE | {"dev-requirements.txt": ""}, {"requirements": ["-r dev-requirements.txt"]}),
        (
            PACKAGE | {"pyproject.toml": PROJECT + EXTRAS + "dev = []", "tox.ini": TOX, "more.txt": ""},
            {"extras": ["yaml", "fast"], "requirements": ["freezegun", "-r more.txt", "lxml>=4"]},
        ),
        (PACKAGE | {"tox.toml": "[env_run_base]\ndeps = ['mock']"}, {"requirements": ["mock"]}),
        (
            PACKAGE | {"pyproject.toml": PROJECT + "[tool.poetry.group.test.dependencies]\nmock = '*'"},
            {"groups": ["test"]},
        ),
        (
            PACKAGE | {"pyproject.toml": PROJECT + "[tool.pdm.dev-dependencies]\ntest = ['mock']"},
            {"requirements": ["mock"]},
        ),
        (
            PACKAGE
            | {"hatch.toml": "[envs.default]\ndependencies = ['mock']\n[envs.test]\nextra-dependencies = ['lxml']"},
            {"requirements": ["mock", "lxml"]},
        ),
        (LEGACY | {"setup.py": SETUP}, {"extras": ["testing"]}),
        (LEGACY | {"setup.cfg": "[options.extras_require]\ntest =\n  mock"}, {"extras": ["test"]}),
        (
            LEGACY | {"setup.py": "BASE = ['lxml']\nsetup(tests_require=BASE + ['mock'])"},
            {"requirements": ["lxml", "mock"]},
        ),
        (
            LEGACY | {"test-requirements.txt": "-r base.txt\npytest==4.6\npytest-cov==2.8", "base.txt": "mock<5"},
            {"requirements": ["-r test-requirements.txt"]},
        ),
        (
            {
                "tests/test_a.py": "",
                "requirements.txt": "",
                "requirements/dev.txt": "-r a.txt",
                "requirements/a.txt": "",
            },
            {"requirements": ["-r requirements/dev.txt"]},
        ),
        (
            {"app/__init__.py": "", "tests/test_a.py": "", "requirements.txt": ""},
            {"requirements": ["-r requirements.txt"], "pythonpath": ["."]},
        ),
    ],
)
def test_the_tests_requirements_are_found_wherever_they_are_kept(empty, files, env):
    assert init(empty, files)["env"] == env


def test_poetrys_groups_become_requirements(empty):
    empty.write("helpers/pyproject.toml")
    init(empty, PACKAGE | {"pyproject.toml": """
        [tool.poetry]
        package-mode = false
        [tool.poetry.dependencies]
        python = "^3.10"
        attrs = "^23.1"
        unwanted = { version = "*", optional = true }
        [tool.poetry.group.base.dependencies]
        a = "^0.2.3"
        b = "^0.0.3"
        [tool.poetry.group.test]
        include-groups = ["base"]
        [tool.poetry.group.test.dependencies]
        c = "~1.2.3"
        d = "1.2.*"
        e = ">= 1.2, < 2"
        f = "^1 || ^2"
        g = { version = "*", extras = ["x"], python = "^3.11", platform = "linux" }
        h = [{ version = "1.0", python = "<3.9.2" }, { version = "~=2.1", markers = "os_name == 'nt'" }]
        i = { git = "git@example.invalid:a/i.git", tag = "v1" }
        j = { path = "helpers", develop = true }
    """})  # fmt: skip
    workspace = load(empty.root)

    (made,) = (recipe(workspace, project, read_package) for project in workspace.projects.values())

    assert made.groups == ()
    assert list(map(" ".join, made.requirements)) == [
        "attrs>=23.1,<24",
        "a>=0.2.3,<0.3",
        "b>=0.0.3,<0.0.4",
        "c>=1.2.3,<1.3",
        "d==1.2.*",
        "e>=1.2,<2",
        "f>=1,<3",
        'g[x] ; (python_version >= "3.11" and python_version < "4") and sys_platform == "linux"',
        'h==1.0 ; (python_full_version < "3.9.2")',
        "h~=2.1 ; (os_name == 'nt')",
        "i @ git+ssh://git@example.invalid/a/i.git@v1",
        "-e ./helpers",
    ]


def test_a_conventional_tree_needs_only_its_domains_sources(empty):
    tests = [f"tests/{folder}/test_a.py" for folder in ("cart/unit", "object-layer/e2e", "ecosystem/e2e")]
    code = ["src/shop/cart.py", "src/shop/object_layer/a.py", "src/shop/rest.py"]

    table = init(empty, {"pyproject.toml": PROJECT, **dict.fromkeys([*tests, *code], "x = 1")})

    assert "projects" not in table
    assert table["domains"] == {
        "cart": {"sources": ["src/shop/cart.py"]},
        "object-layer": {"sources": ["src/shop/object_layer"]},
        "ecosystem": {"sources": [], "uses": ["cart", "object-layer", "my-shop"]},
        "my-shop": {"sources": ["src"]},
    }
    assert list(load(empty.root).projects) == ["cart:unit", "ecosystem:e2e", "object-layer:e2e"]


def test_levels_come_from_folders(empty):
    init(empty, {"pyproject.toml": PROJECT, "src/a.py": "", "tests/unit/test_a.py": "", "tests/e2e/test_b.py": ""})

    assert {id: project.parallel for id, project in load(empty.root).projects.items()} == {
        "my-shop:unit": False,
        "my-shop:e2e": False,
    }


MARKED = "import pytest\n@pytest.mark.integration\ndef test_a(): pass\n@pytest.mark.e2e\ndef test_b(): pass"


@pytest.mark.parametrize(
    ("text", "options", "markers"),
    [
        ("", "", {"unit": None}),
        (MARKED, "", {"unit": "not integration and not e2e", "integration": "integration and not e2e", "e2e": "e2e"}),
        (
            MARKED,
            "-m 'not (e2e or slow)'",
            {"unit": "not integration and not e2e", "integration": "integration and not e2e"},
        ),
        (MARKED, "-m 'not e2e and not integration'", {"unit": "not integration and not e2e"}),
    ],
)
def test_a_marker_gives_a_project_only_if_that_can_run_a_test(empty, text, options, markers):
    settings = f"[pytest]\naddopts = {options}\nmarkers =\n  integration\n  e2e: slow"
    init(empty, PACKAGE | {"pytest.ini": settings, "tests/test_a.py": text})

    assert {project.level: project.markers for project in load(empty.root).projects.values()} == markers


def test_with_no_test_there_is_no_project(empty):
    assert "projects" not in init(empty, {"pyproject.toml": PROJECT, "my_shop/__init__.py": "", "tests/notes.md": ""})


@pytest.mark.parametrize(
    ("settings", "files", "sources"),
    [
        ("", ["my/shop/__init__.py", "my/store/a.py"], ["my"]),
        (
            "[tool.hatch.build.targets.wheel]\ninclude = ['/ns/**/*.py', 'tests']",
            ["ns/a/b.py", "demo/__init__.py"],
            ["ns"],
        ),
        ("[tool.poetry]\npackages = [{ include = 'ns', from = 'lib' }]", ["lib/ns/a.py"], ["lib/ns"]),
        ("[tool.setuptools.packages.find]\nwhere = ['python']", ["python/ns/a.py"], ["python/ns"]),
        ("[tool.setuptools]\npackages = ['a', 'a.b']\npy-modules = ['c']", ["a/b/d.py", "c.py"], ["a", "c.py"]),
        ("[tool.uv.workspace]\nmembers = ['src/b']", ["src/my_shop/a.py"], ["src/my_shop"]),
    ],
)
def test_sources_are_all_that_the_package_ships(empty, settings, files, sources):
    others = member("src/b") if "members" in settings else {}
    table = init(
        empty, {"pyproject.toml": PROJECT + settings, "tests/test_a.py": ""} | dict.fromkeys(files, "") | others
    )

    assert table["domains"]["my-shop"]["sources"] == sources


@pytest.mark.parametrize("own", [{}, {"top/__init__.py": ""}])
def test_the_packages_of_a_poetry_monorepo_are_found(empty, own):
    built = "[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n[tool.poetry]\n"
    files = {"pyproject.toml": built + "name = 'top'\ndependencies.a = { path = 'libs/deep/a', develop = true }"}
    files |= {
        "libs/deep/a/pyproject.toml": built + "name = 'a'",
        "libs/deep/a/a.py": "",
        "libs/deep/a/tests/test_a.py": "",
    }
    files |= {
        "apps/b/pyproject.toml": built + "package-mode = false",
        "apps/b/app.py": "",
        "apps/b/tests/test_b.py": "",
    }

    init(empty, files | own)

    assert set(load(empty.root).projects) == {"a:unit", "b:unit"}


def test_packages_side_by_side_get_each_other_from_the_tree_and_not_from_an_index(empty):
    files = {"libs/c/setup.py": "setup(name='c')", "libs/c/c.py": ""}
    for name, needs in (("a", ["b>=1"]), ("b", ["a", "c"])):
        files[f"libs/{name}/pyproject.toml"] = f'{BUILT}[project]\nname = "{name}"\ndependencies = {needs}'
        files |= {f"libs/{name}/{name}.py": "", f"libs/{name}/tests/test_it.py": ""}

    domains = init(empty, files)["domains"]

    assert domains["a"] == {
        "root": "libs/a",
        "sources": ["libs/a/a.py"],
        "uses": ["b"],
        "env": {"requirements": ["-e libs/c"]},  # a run finds b by the name in its pyproject.toml
    }
    assert domains["b"]["uses"] == ["c"]  # "a" would close a cycle


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        (PACKAGE, None),
        (LEGACY, None),
        (PACKAGE | {"pyproject.toml": '[project]\nname = "my-shop"'}, "htmlcov"),
        (LEGACY | {"setup.py": "setup(name='shop')"}, "htmlcov"),
        (PACKAGE | {"coverage/notes.md": "", "htmlcov/index.html": ""}, "coverage-reports"),
    ],
)
def test_reports_go_where_they_break_nothing(empty, files, folder):
    assert init(empty, files).get("coverage", {}).get("dir") == folder


ODD = "# ours\n[project]\nname\t= 'my-shop'   # é\n\n\n[tool.ruff]\nx = [\n  1, # one\n]\n[other]\n# last"


@pytest.mark.parametrize("text", [ODD, ODD + "\n", "tool.ruff.x = 1\n", ""])
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_every_byte_of_the_file_stays_and_a_second_init_changes_nothing(empty, text, mark, newline):
    path, before = empty.root / "real.toml", (mark + text.replace("\n", newline)).encode()
    path.write_bytes(before)
    path.chmod(0o640)
    (empty.root / "pyproject.toml").symlink_to("real.toml")
    (empty.root / ".gitignore").write_bytes(f"{mark}__pycache__/{newline}*.log".encode())

    assert init(empty, {"src/a.py": "", "tests/test_a.py": ""})["domains"]

    after = empty.contents(".")
    assert after["real.toml"].startswith(before) and stat.S_IMODE(path.stat().st_mode) == 0o640
    assert os.path.islink(empty.root / "pyproject.toml")
    for content in (after[".gitignore"], *([after["real.toml"]] if text else [])):
        assert content.count(b"\n") == content.count(newline.encode()) and (b"\r" in content) == (newline == "\r\n")
    assert after[".gitignore"].count(b"__pycache__") == 1
    init(empty, start="tests")
    assert empty.contents(".") == after


def test_an_inline_tool_table_takes_the_configuration_inline(empty):
    table = init(empty, {"pyproject.toml": "tool = { ruff = { x = 1 } } # ours\n", "src/a.py": "", "test_a.py": ""})

    assert table["domains"]["work"] == {"sources": ["src"]}
    assert "ruff = { x = 1 }" in empty.read("pyproject.toml") and "# ours" in empty.read("pyproject.toml")


def test_nothing_is_left_of_a_configuration_that_would_not_load(empty, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/a.py").touch()
    (empty.root / "src").symlink_to(tmp_path / "elsewhere")

    with pytest.raises(TiercelError, match="nothing was changed"):
        init(empty, {"setup.py": "", "tests/test_a.py": "", ".gitignore": "x\n"})

    assert not (empty.root / "pyproject.toml").exists() and empty.read(".gitignore") == "x\n"


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": "[tox]\nenvlist =\n  py3{12,9}-django{42,50}, pypy310\n  lint\n  py{310,311}"},
        {"tox.ini": "[tox]\nenv_list = py3{8-12}"},
        {"tox.toml": "env_list = ['3.12', 'py3.11', 'py310', 'docs']"},
    ],
)
def test_it_points_to_the_settings_that_only_the_user_can_choose(empty, files):
    for name, text in (PACKAGE | files).items():
        empty.write(name, text)
    proposal = Proposal(empty.root)

    proposal.add_config()

    (matrix,) = proposal.advice
    assert 'env.python = ["3.10", "3.11", "3.12"]' in matrix


@pytest.mark.parametrize("native", [True, False])
def test_git_ignores_the_extension_modules_that_an_install_builds(empty, native):
    init(empty, LEGACY | {".gitignore": ""} | ({"shop/_fast.c": ""} if native else {}))

    assert ("*.so" in empty.read(".gitignore").split()) == native
