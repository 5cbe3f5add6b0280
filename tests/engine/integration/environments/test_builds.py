"""A local package is built again when what its build read has changed, and only then."""

import os
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest

from support.extras import needs
from support.workspace import wait_until
from tiercel.config.load import load
from tiercel.environments import uv
from tiercel.environments.pool import Environments
from tiercel.errors import TiercelError

TABLE = '[tool.tiercel.domains.shop]\nsources = ["src/shop"]\n'
DYNAMIC = 'dynamic = ["version"]\n'
BACKENDS = {
    "setuptools": ("setuptools.build_meta", DYNAMIC + '[tool.setuptools.dynamic]\nversion.attr = "shop.__version__"'),
    "hatchling": ("hatchling.build", DYNAMIC + '[tool.hatch.version]\npath = "src/shop/__init__.py"'),
    "flit_core": ("flit_core.buildapi", 'dynamic = ["version", "description"]'),
    "pdm-backend": ("pdm.backend", DYNAMIC + '[tool.pdm.version]\nsource = "file"\npath = "src/shop/__init__.py"'),
    "poetry-core": ("poetry.core.masonry.api", 'version = "1.0"'),
    "uv_build": ("uv_build", 'version = "1.0"'),
}
MODULE = '"""A shop."""\n\n__version__ = "1.0"\n\n\ndef price():\n    return 1\n'
EXTENSION = """
#include <Python.h>
#include "answer.def"
static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(ANSWER); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""


class Shop:
    def __init__(self, workspace, is_observed):
        self.workspace, self.write, self.is_observed = workspace, workspace.write, is_observed
        self.write("README.md", "# Shop\n\nIt sells.\n")
        self.write("src/shop/__init__.py", MODULE)
        self.write("src/shop/page.html", "<p>")
        self.write("tests/shop/unit/test_a.py", "def test_a(): pass")

    def manifest(self, requires, backend="setuptools.build_meta", more='version = "1.0"'):
        system = f'[build-system]\nrequires = {requires.split()}\nbuild-backend = "{backend}"\n'
        self.write("pyproject.toml", f'{system}{TABLE}[project]\nname = "shop"\nreadme = "README.md"\n{more}\n')

    def own_backend(self, code, folder=".", name="shop", requires="flit_core", more=""):
        """flit's, after `code` has run. That is several times quicker than a setup.py."""
        system = f'[build-system]\nrequires = {requires.split()}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        project = f'[project]\nname = "{name}"\nversion = "1.0"\ndescription = "x"\n{more}\n'
        self.write(f"{folder}/pyproject.toml", system + (TABLE if folder == "." else "") + project)
        self.write(f"{folder}/backend.py", f"from flit_core.buildapi import *\n{dedent(code)}")

    def edit(self, name, old, new, *, keep_time=False):
        text, before = self.workspace.read(name), (self.workspace.root / name).stat()
        assert old in text
        path = self.write(name, text.replace(old, new))
        if keep_time:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def builds(self, footprint="safe"):
        """Provides the first project's environment, and gives what was said to be built."""
        loaded, said = load(self.workspace.root), []
        environments = Environments(loaded, footprint, said.append)
        try:
            self.python = environments.provide(next(iter(loaded.projects.values()))).python
        finally:
            environments.release()
        return [line.replace(" of shop:unit", "") for line in said]

    def why(self):
        loaded = load(self.workspace.root)
        return Environments(loaded, "safe", print).peek(next(iter(loaded.projects.values())))

    def settle(self):
        """Unobserved, what a build writes among the sources is taken for an edit until it has come out alike twice."""
        self.builds()
        assert not self.builds() or not (self.is_observed or self.builds())

    def value(self, expression):
        code = f"from importlib import import_module as load\nfrom importlib.metadata import *\nprint({expression})"
        done = subprocess.run([self.python, "-IBc", code], capture_output=True, text=True)
        return done.stdout.strip() or done.stderr.splitlines()[-1].partition(":")[0]

    def edit_what_no_build_needs(self):
        self.edit("README.md", "sells", "sells more")
        self.workspace.table(
            "[tool.spelling]\nlanguage = 'en'\n[tool.ruff]\nline-length = 9" if self.is_observed else ""
        )
        self.workspace.table("[tool.mypy]\nstrict = true")
        self.edit("src/shop/__init__.py", "return 1", "return 2\n\n\ndef tax():\n    return 0")
        self.write("src/shop/cart.py", "LIMIT = 3")
        self.write("tests/shop/unit/test_b.py", "def test_b(): pass")
        self.edit("tests/shop/unit/test_a.py", "pass", "assert 1")


@pytest.fixture(params=["observed", "unobserved"])
def shop(request, empty, monkeypatch):
    if request.param == "unobserved":
        monkeypatch.setattr(uv, "wrapped", lambda command, report: command)  # as it is on macOS
    return Shop(empty, request.param == "observed")


only_observed = pytest.mark.parametrize("shop", ["observed"], indirect=True)


@pytest.mark.parametrize(
    ("shop", "backend"),
    [
        pytest.param(way, name, marks=() if name == "flit_core" else pytest.mark.slow)
        for way, names in (("observed", BACKENDS), ("unobserved", ["flit_core"]))
        for name in names
    ],
    indirect=["shop"],
)
def test_of_the_sources_only_a_version_costs_a_build(shop, backend):
    shop.manifest(backend, *BACKENDS[backend])
    assert shop.builds() == ["environment (first use)"]

    shop.edit_what_no_build_needs()
    shop.edit("src/shop/page.html", "p", "br")
    shop.edit("src/shop/__init__.py", "def price", "LIMIT = 3\n\n\ndef price")
    assert shop.builds() == []

    name = "src/shop/__init__.py" if "dynamic" in BACKENDS[backend][1] else "pyproject.toml"
    shop.edit(name, '"1.0"', '"1.1"', keep_time=True)
    assert shop.builds()[-1] == f"environment ({name} changed)"
    assert (shop.value("version('shop')"), shop.builds()) == ("1.1", [])


@pytest.mark.slow
@only_observed
def test_a_sibling_follows_the_pins_and_the_table_that_its_script_reads(shop):
    shop.manifest("flit_core", "flit_core.buildapi", 'version = "1.0"\ndescription = "x"\ndependencies = ["bank"]')
    shop.workspace.table('[tool.tiercel.domains.bank]\nroot = "bank"\nsources = ["bank/bank"]')
    shop.write(
        "bank/pyproject.toml", '[project]\nname = "bank"\ndynamic = ["version", "dependencies"]\n[tool.ours]\nv = "1"'
    )
    script = """
        import setuptools, tomllib
        version = tomllib.load(open("pyproject.toml", "rb"))["tool"]["ours"]["v"]
        setuptools.setup(packages=["bank"], version=version, install_requires=open("../.ci/pins").read().splitlines())
    """
    shop.write("bank/setup.py", script)
    shop.write("bank/bank/__init__.py")
    shop.write(".ci/pins", "six==1.16.0")
    shop.builds()
    shop.builds("ci")

    shop.write(".ci/pins", "idna")
    assert shop.builds() == ["package bank (.ci/pins changed)", "environment (.ci/pins changed)"]
    assert shop.builds("ci") == ["environment (the package bank has changed)"]
    assert (shop.value("load('six')"), shop.value("load('idna').__name__")) == ("ModuleNotFoundError", "idna")

    shop.edit("bank/pyproject.toml", '"1"', '"2"')
    assert shop.why() == "[tool.ours] in bank/pyproject.toml changed"

    # With no record, uv's cache still has the metadata of the last build.
    shop.write(".ci/pins", "six==1.15.0")
    shutil.rmtree(shop.workspace.root / ".tiercel")
    shop.builds()
    assert (shop.value("version('six'), version('bank')"), shop.value("load('idna')")) == (
        "1.15.0 2",
        "ModuleNotFoundError",
    )


@pytest.mark.slow
@only_observed
def test_a_new_top_level_package_can_be_imported(shop):
    shop.manifest("setuptools", more='version = "1.0"\n[tool.setuptools.packages.find]\ninclude = ["mail*", "bank*"]')
    shop.write("mail/__init__.py")
    shop.builds()

    shop.write("mail/drafts/__init__.py")
    shop.write("notes.txt")
    assert shop.builds() == []
    shop.write("bank/__init__.py")
    assert shop.builds()[0] == "package shop (bank appeared)"
    assert shop.value("load('bank').__name__, load('mail.drafts').__name__") == "bank mail.drafts"


@pytest.mark.slow
def test_an_extension_follows_its_header_and_goes_when_it_is_no_longer_built(shop):
    needs("a C compiler", shutil.which("cc"))
    shop.manifest("setuptools")
    shop.write("setup.py", "from setuptools import *\nsetup(ext_modules=[Extension('shop._fast', ['fast.c'])])")
    shop.write("fast.c", EXTENSION)
    shop.write("answer.def", "#define ANSWER 41")
    shop.workspace.commit()
    shop.settle()

    shop.edit_what_no_build_needs()
    assert shop.builds() == []
    shop.edit("answer.def", "41", "42", keep_time=True)
    assert shop.builds() == ["package shop (answer.def changed)"]
    assert shop.value("load('shop._fast').answer()") == "42"

    content = (extension := next(shop.workspace.root.glob("src/shop/*.so"))).read_bytes()
    extension.unlink()
    assert "is not as its build left it" in shop.why()
    extension.write_bytes(content)
    shutil.rmtree(shop.workspace.root / ".tiercel/envs")
    shop.write("setup.py", "from setuptools import *\nsetup()")
    shop.builds()
    assert shop.value("load('shop._fast')") == "ModuleNotFoundError"


@pytest.mark.slow
@only_observed
def test_a_generator_that_goes_by_times_is_not_misled(shop):
    script = """
        from pathlib import Path
        for source in Path("schema").glob("*.txt"):
            made = Path(f"src/shop/{source.stem}.py")
            if not made.exists() or made.stat().st_mtime < source.stat().st_mtime:
                made.write_text(f"VALUE = {source.read_text()}")
    """
    shop.own_backend(script)
    shop.write("schema/a.txt", "1")
    shop.builds()

    shop.write("schema/b.txt", "2")
    assert shop.builds() == ["package shop (schema/b.txt appeared)"]
    shop.edit("schema/a.txt", "1", "3", keep_time=True)
    assert shop.builds() == ["package shop (schema/a.txt changed)"]
    assert shop.value("load('shop.a').VALUE, load('shop.b').VALUE") == "3 2"

    (shop.workspace.root / "schema/b.txt").unlink()
    shop.builds()
    assert (shop.value("load('shop.b')"), shop.builds()) == ("ModuleNotFoundError", [])

    shop.write("src/shop/a.py", "MINE = 1")
    (shop.workspace.root / "schema/a.txt").unlink()
    shop.builds()
    assert shop.workspace.read("src/shop/a.py") == "MINE = 1"


@pytest.mark.slow
@only_observed
def test_a_rebuild_removes_what_builds_left_and_nothing_of_the_users(shop):
    script = """
        import os
        os.makedirs("build/ours", exist_ok=True)
        for mark in ("native/CMakeCache.txt", "build/ours/CMakeCache.txt"):
            open(mark, "w").close()
        if os.path.exists("native/download"):
            os.rename("native/download", "native/moved")
        for half in ("native/n.o", "build/n.o"):
            if not os.path.exists(half) or os.path.getmtime(half) < os.path.getmtime("native/n.c"):
                open(half, "w").write(open("native/n.c").read() + "+ 0")
        assert not os.path.exists("broken")
        open("src/shop/made.py", "w").write(f"N = {open('native/n.o').read()}, {open('build/n.o').read()}")
    """
    shop.own_backend(script)
    users = ["native/notes", "build/debug/CMakeCache.txt", "build/debug/results.csv"]
    for name in (*users, "native/download"):
        shop.write(name, "mine")
    source = shop.write("native/n.c", "1")
    shop.builds()
    assert shop.builds() == []
    shop.write("build/ours/later", "mine")

    shop.edit("native/n.c", "1", "2", keep_time=True)
    assert shop.builds() == ["package shop (native/n.c changed)"]
    assert shop.value("load('shop.made').N") == "(2, 2)"

    # An edit that CMake can see leaves it its folder, whose files stay the build's.
    with (shop.workspace.root / "native/n.o").open() as held:
        os.utime(shop.write("native/n.c", "3"), (time.time() + 9,) * 2)
        shop.builds()
        assert (os.fstat(held.fileno()).st_nlink, shop.value("load('shop.made').N")) == (1, "(3, 3)")
    os.utime(source, (1e9, 1e9))

    # Neither a failed build nor the loss of the records keeps an old object in use.
    shop.edit("backend.py", "+ 0", "+ 10")
    broken = shop.write("broken")
    with pytest.raises(TiercelError):
        shop.builds()
    broken.unlink()
    shutil.rmtree(shop.workspace.root / ".tiercel/envs")
    shop.edit("backend.py", "+ 10", "+ 20")
    shop.builds()
    assert shop.value("load('shop.made').N") == "(23, 23)"
    assert {shop.workspace.read(name) for name in (*users, "native/moved", "build/ours/later")} == {"mine"}


@pytest.mark.slow
def test_a_sibling_is_not_made_from_what_cython_left(shop):
    """Like Cython, the script keeps the C that it finds. uv runs it first as it installs, which is not observed."""
    shop.own_backend("", more='dependencies = ["bank"]')
    shop.workspace.table('[tool.tiercel.domains.bank]\nroot = "bank"\nsources = ["bank/bank"]')
    script = """
        import os
        os.makedirs("build", exist_ok=True)
        if not os.path.exists("build/m.c"):
            open("build/m.c", "w").write("'Generated by Cython'; DIRECTIVE = 1")
        open("bank/m.py", "w").write(open("build/m.c").read())
    """
    shop.own_backend(script, "bank", "bank")
    shop.write("bank/bank/__init__.py")
    shop.builds()

    shop.edit("bank/backend.py", "= 1", "= 22")
    shop.settle()
    assert shop.value("load('bank.m').DIRECTIVE") == "22"


@pytest.mark.slow
@only_observed
def test_an_installed_script_and_a_new_name_are_followed(shop):
    shop.manifest("setuptools", more='version = "1.0"\n[tool.setuptools]\nscript-files = ["bin/greet.py"]')
    shop.write("bin/greet.py", "#!/usr/bin/env python\nprint('hello')")
    shop.builds()

    shop.edit("bin/greet.py", "hello", "bye")
    assert shop.why() == "bin/greet.py changed"
    shop.edit("pyproject.toml", 'name = "shop"', 'name = "store"')
    shop.builds()
    assert "bye" in (shop.python.parent / "greet.py").read_text()
    assert [path.name for path in shop.workspace.root.glob("src/*.egg-info")] == ["store.egg-info"]


@pytest.mark.slow
@only_observed
def test_a_local_build_requirement_and_a_header_of_condas_count_and_reports_do_not(shop, tmp_path):
    header = tmp_path / "home/.conda/include/n.h"
    header.parent.mkdir(parents=True)
    (tmp_path / "home/.conda/conda-meta").mkdir()
    header.write_text("1")
    script = f"""
        import glob, maker
        reports = [open(name).read() for name in glob.glob("coverage/*")]
        open("src/shop/made.py", "w").write(f"N = {{maker.N}}, " + open("{header}").read())
    """
    shop.own_backend(script, requires="flit_core maker", more='[tool.uv.sources]\nmaker = { path = "tools/maker" }')
    shop.own_backend("", "tools/maker", "maker")
    shop.write("tools/maker/maker.py", "N = 1")
    shop.write("coverage/lcov.info", "old")
    shop.builds()

    shop.write("coverage/lcov.info", "newer")
    shop.write("coverage/coverage-final.json", "{}")
    assert shop.builds() == []
    shop.edit("tools/maker/maker.py", "1", "2")
    assert shop.builds() == ["package shop (tools/maker/maker.py changed)"]
    assert shop.value("load('shop.made').N") == "(2, 1)"
    header.write_text("33")
    assert shop.why() == f"{header} changed"


GENERATOR = """
from pathlib import Path

def expand(path, read):
    read.add(path)
    words = path.read_text().split() if path.exists() else ["absent"]
    return [expand(path.parent / word, read) if word.startswith("part") else word for word in words]

def generate(root, read):
    return repr([(path.name, expand(path, read)) for path in sorted(root.glob("schema/*.main"))])

if Path("backend.py").exists():
    Path("src/shop/generated.py").write_text(generate(Path(), set()))
"""


@pytest.mark.slow
@only_observed
def test_after_seeded_edits_a_package_is_what_a_fresh_build_gives(shop):
    shop.own_backend(GENERATOR)
    shop.write("schema/0.main", "part1")
    exec(GENERATOR, fresh := {})
    root, chance, idle = shop.workspace.root, random.Random(18), 0
    shop.builds()

    for step in range(16):
        number, kind = chance.randrange(4), chance.choice(["{}.main", "part{}", "part{}"])
        path, read = root / "schema" / kind.format(number), set()
        fresh["generate"](root, read)
        existed = path.exists()
        if existed and chance.random() < 0.25:
            path.unlink()
        else:
            path.write_text(f"{step:02} " + chance.choice(["", f"part{number + 1}"]))
            os.utime(path, (1e9, 1e9))

        builds = shop.builds()

        assert shop.workspace.read("src/shop/generated.py") == fresh["generate"](root, set())
        if existed and path.exists() and path not in read:
            assert builds == []
            idle += 1
    assert idle


@pytest.mark.slow
def test_a_version_from_git_follows_the_tags(shop):
    hook = '[tool.hatch]\nversion.source = "vcs"\nbuild.hooks.vcs.version-file = "src/shop/_version.py"'
    shop.manifest("hatchling hatch-vcs", "hatchling.build", DYNAMIC + hook)
    shop.workspace.commit()
    shop.workspace.git("tag", "v3.0")
    shop.write("CHANGES", "x")
    shop.workspace.commit()
    shop.builds()

    shop.edit_what_no_build_needs()
    assert shop.builds() == []
    shop.workspace.commit()
    assert shop.builds() == []
    shop.workspace.git("tag", "v4.0")
    assert shop.builds()[-1] == "environment (the git tags of HEAD changed)"
    assert shop.value("version('shop')").startswith("4.")


@pytest.mark.slow
def test_a_copied_dependency_follows_its_files(shop):
    shop.manifest("flit_core", "flit_core.buildapi", 'version = "1.0"\ndescription = "x"\ndependencies = ["bank"]')
    shop.workspace.table('[tool.uv.sources]\nbank = { path = "bank" }')
    shop.write("bank/setup.py", "from setuptools import *\nsetup(name='bank', packages=['bank'])")
    shop.write("bank/bank/__init__.py", "RATE = 1")
    shop.write("bank/bank/old.py")
    shop.builds()
    assert shop.builds() == []

    shop.edit("bank/bank/__init__.py", "1", "2")
    assert shop.why() == "bank/bank/__init__.py changed"
    shop.edit("bank/bank/__init__.py", "2", "1")
    (shop.workspace.root / "bank/bank/old.py").unlink()
    assert "bank/bank/old.py is gone" in shop.why()
    shop.edit("bank/bank/__init__.py", "1", "2")
    shop.builds()
    assert (shop.value("load('bank').RATE"), shop.value("load('bank.old')")) == ("2", "ModuleNotFoundError")


@pytest.mark.slow
def test_an_edit_during_a_build_is_built_next_time(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALS", str(tmp_path))
    script = """
        import os, time
        value = open("VALUE").read()
        if value == "2":
            open(os.environ["SIGNALS"] + "/read", "w")
            while not os.path.exists(os.environ["SIGNALS"] + "/edited"): time.sleep(0.02)
    """
    shop.own_backend(script)
    shop.write("VALUE", "1")
    shop.builds()

    shop.write("VALUE", "2")
    with ThreadPoolExecutor() as pool:
        building = pool.submit(shop.builds)
        try:
            wait_until((tmp_path / "read").exists)
            shop.write("VALUE", "3")
        finally:
            (tmp_path / "edited").touch()
        building.result()
    assert shop.builds() == ["package shop (VALUE changed during the last build)"]


@pytest.mark.slow
def test_a_build_with_the_same_result_voids_no_test_and_no_task(empty):
    shop = Shop(empty, True)
    shop.own_backend("import os", more='entry-points.pytest11.shop = "shop"')
    empty.table("""
        [tool.tiercel.tasks.price]
        command = ["python", "-c", "import shop, importlib.metadata as m; print(m.version('shop'), m.files('shop'))"]
        env = { install = true }
        [tool.tiercel.projects."shop:unit"]
        needs = ["price"]
    """)
    empty.commit()
    empty.tiercel("test")

    shop.edit("backend.py", "import os", "import sys")
    assert "built first: backend.py changed" in empty.tiercel("why").stdout
    rebuilt = empty.tiercel("test", "--json")
    shutil.rmtree(empty.root / ".tiercel/envs")
    made_again = empty.tiercel("test", "--json")

    assert rebuilt.stderr.count("Building") == 1 and "package shop (backend.py changed)" in rebuilt.stderr
    for run in (rebuilt, made_again):
        assert (run.json["cases"]["cached"], [task["cached"] for task in run.json["tasks"]]) == (1, [True])
