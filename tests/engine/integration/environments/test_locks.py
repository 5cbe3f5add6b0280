"""An environment holds the versions and the files that the project's lock names."""

import json
import shutil
import sys

import pytest
from uv import find_uv_bin

from support.indexes import Index, Machine
from support.workspace import Workspace
from tiercel.errors import TiercelError

SHOP = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["six"]\n'
VIRTUAL = "[tool.uv]\npackage = false\n"
UV_BUILD = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'


@pytest.fixture
def machine(empty, monkeypatch):
    machine = Machine(empty, monkeypatch)
    machine.write({"pyproject.toml": SHOP + VIRTUAL, "tests/test_a.py": ""})
    return machine


def lock(machine):
    assert machine.workspace.run(find_uv_bin(), "lock", "--no-cache").exit_code == 0


@pytest.fixture
def mirror(machine):
    """A copy of the index that uv.lock was made with, which is gone. It has a newer six too."""
    with machine.public.served() as (host, _):
        machine.write({"~/uv/uv.toml": f'[[index]]\nurl = "http://{host}"\ndefault = true'})
        lock(machine)
    machine.setenv("UV_HTTP_RETRIES", "0")
    mirror = Index(machine.home / "mirror").add("six", "100")
    shutil.copy(machine.public.wheel("six", "99"), mirror.folder / "six")
    return mirror.add("six", "100")


@pytest.mark.parametrize("variable", ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"])
def test_a_uv_lock_is_installed_through_the_users_mirror(machine, mirror, variable):
    before = machine.workspace.read("uv.lock")
    with mirror.served("me:secret") as (host, _):
        machine.setenv(variable, f"http://me:secret@{host}")

        assert machine.provide()["six"] == "public 99"

    assert machine.workspace.read("uv.lock") == before and b"secret" not in machine.stored()


def test_a_mirror_cannot_put_another_file_in_the_place_of_a_locked_one(machine, mirror):
    machine.setenv("UV_DEFAULT_INDEX", mirror.add("six", "99").url)

    with pytest.raises(TiercelError, match="Hash mismatch for `six==99`"):
        machine.provide()


def test_a_stale_lock_is_refused_under_a_mirror_too_unless_uv_is_told_to_take_it(machine, mirror, monkeypatch):
    machine.write({"pyproject.toml": SHOP.replace('"six"', '"six>99"') + VIRTUAL, "$UV_DEFAULT_INDEX": mirror.url})
    machine.setenv("UV_FROZEN", "1")
    assert machine.provide()["six"] == "public 99"

    monkeypatch.delenv("UV_FROZEN")
    with pytest.raises(TiercelError, match=r"uv\.lock is out of date"):
        machine.provide()


def test_a_mirror_does_not_stand_in_for_an_index_that_a_package_is_pinned_to(machine):
    pinned = '[[tool.uv.index]]\nname = "company"\nurl = "COMPANY"\nexplicit = true\n'
    machine.write({"pyproject.toml": f'{SHOP}{VIRTUAL}sources.six.index = "company"\n{pinned}'})
    lock(machine)
    machine.write({"$UV_DEFAULT_INDEX": machine.other.add("six", "1").url})

    assert machine.provide()["six"] == "company 1"


def test_a_locked_file_that_was_withdrawn_is_named(machine):
    with machine.public.served() as (host, _):
        machine.write({"~/uv/uv.toml": f'[[index]]\nurl = "http://{host}"\ndefault = true'})
        lock(machine)
        shutil.rmtree(machine.public.folder / "six")

        with pytest.raises(TiercelError, match=r"uv\.lock holds six 99, .*`uv lock --upgrade-package six`"):
            machine.provide()


def test_tiercels_tools_do_not_move_a_package_that_a_lock_holds_in_two_versions(machine):
    machine.public.add("six", "1").add("pytest", "10", ["six>=2"])
    groups = '[dependency-groups]\ntest = ["six<2"]\nnew = ["six>2"]\n'
    conflicts = 'conflicts = [[{ group = "test" }, { group = "new" }]]\n'
    machine.write({"pyproject.toml": SHOP + groups + VIRTUAL + conflicts})
    lock(machine)

    found = machine.provide()

    assert (found["six"], found["pytest"], machine.notes) == ("public 1", "public 9", "")


HERE, ELSEWHERE = f"sys_platform == '{sys.platform}'", f"sys_platform != '{sys.platform}'"


def poetry_lock(index, *releases):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\nmarkers = "{}"\nfiles = [{{ file = "f", hash = "{}" }}]\n'
    return {"poetry.lock": "".join(entry.format(*each, index.hash(*each[:2])) for each in releases)}


def pdm_lock(index, *releases):
    return {"pdm.lock": poetry_lock(index, *releases)["poetry.lock"].replace("markers", "marker")}


def pylock(index, *releases, name="pylock.toml", head="", address=None):
    entry = (
        '[[packages]]\nname = "{}"\nversion = "{}"\nmarker = "{}"\nwheels = [{{ url = "{}", hashes.sha256 = "{}" }}]\n'
    )
    urls = (index.wheel(*each[:2]).as_uri().replace(index.url, address or index.url) for each in releases)
    entries = (entry.format(*each, url, index.hash(*each[:2])[7:]) for each, url in zip(releases, urls, strict=True))
    return {name: f'lock-version = "1.0"\n{head}\n{"".join(entries)}'}


def pipfile_lock(index, *releases, **categories):
    def table(listed):
        return {
            name: {"version": f"=={version}", "markers": marker, "hashes": [index.hash(name, version)]}
            for name, version, marker in listed
        }

    tables = {name: table(listed) for name, listed in {"default": releases, **categories}.items()}
    return {"Pipfile": "", "Pipfile.lock": json.dumps({"_meta": {}, **tables})}


@pytest.mark.parametrize("kind", [poetry_lock, pdm_lock, pylock, pipfile_lock])
def test_another_tools_lock_is_followed_as_it_changes_and_its_hashes_are_verified(machine, kind):
    index = machine.public.add("six", "1", ["idna"]).add("idna", "1").add("idna", "2").add("idna", "3")
    machine.write(kind(index, ("six", "1", ""), ("idna", "1", HERE)))
    assert (machine.provide()["idna"], machine.provide()["six"], machine.built) == ("public 1", "public 1", "")

    files = kind(index, ("six", "1", ""), ("idna", "2", HERE))
    machine.write({name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()})
    assert machine.provide()["idna"] == "public 2" and f"{[*files][-1]} changed" in machine.built

    machine.write(kind(index, ("six", "1", ""), ("idna", "3", HERE)))
    index.add("idna", "3", code="tampered = True")
    with pytest.raises(TiercelError, match="Hash mismatch for `idna"):
        machine.provide()


@pytest.mark.parametrize("kind", [poetry_lock, pdm_lock, pylock])
def test_of_several_locked_versions_the_one_whose_marker_holds_is_taken(machine, kind):
    index = machine.public.add("six", "1").add("six", "2").add("six", "3")
    machine.write(kind(index, ("six", "3", ELSEWHERE), ("six", "1", HERE), ("six", "2", "python_version < '3'")))

    assert machine.provide()["six"] == "public 1"


def test_a_poetry_lock_without_markers_is_read_by_its_requirements_and_holds_under_alternatives(machine):
    index = machine.public.add("six", "1").add("six", "2").add("idna", "1").add("idna", "2")
    six = 'six = [{ version = "^1", python = ">=3" }, { version = "^2", python = "<3" }]'
    manifest = (
        f'[tool.poetry]\nname = "shop"\npackage-mode = false\n[tool.poetry.dependencies]\n{six}\nidna = "^1 || ^2"'
    )
    machine.write(
        {"pyproject.toml": manifest} | poetry_lock(index, ("six", "1", ""), ("six", "2", ""), ("idna", "1", ""))
    )

    found = machine.provide()

    assert (found["six"], found["idna"]) == ("public 1", "public 1")


def test_a_pylock_for_several_uses_gives_the_versions_of_the_groups_that_are_asked_for(machine):
    index = machine.public.add("six", "1").add("six", "2").add("idna", "1")
    old, new = "'old' in dependency_groups", "'old' not in dependency_groups"
    machine.write(pylock(index, ("six", "1", old), ("six", "2", new), ("idna", "1", "'docs' in dependency_groups")))
    for group, version in (("old", "public 1"), ("test", "public 2")):
        table = f'[dependency-groups]\nold = []\ntest = []\n[tool.tiercel.env]\ngroups = ["{group}"]'
        machine.write({"pyproject.toml": SHOP + VIRTUAL + table})
        found = machine.provide()
        assert found["six"] == version and "idna" not in found


def test_a_named_pylock_is_installed_whole_from_its_own_addresses(machine):
    machine.write({"pyproject.toml": ""} | pylock(machine.company, ("six", "1", ""), name="pylock.test.toml"))
    machine.write(pylock(machine.other, ("six", "2", ""), name="pylock.old.toml"))
    assert machine.provide()["six"] == "company 1"

    machine.write({"pyproject.toml": '[tool.tiercel.env]\nrequirements = ["-r pylock.old.toml"]'})
    assert machine.provide()["six"] == "other 2"


def test_of_a_pylocks_wheels_the_one_for_this_interpreter_is_taken(machine):
    (text,) = pylock(machine.company, ("six", "1", "")).values()
    unfit = f'{{ path = "six-1-cp27-cp27m-win32.whl", hashes.sha256 = "{"0" * 64}" }}, '
    machine.write({"pylock.toml": text.replace("wheels = [", f"wheels = [{unfit}")})

    assert machine.provide()["six"] == "company 1"


def test_a_pylock_is_installed_through_the_users_mirror(machine, mirror):
    with machine.public.served() as (gone, _):
        machine.write(pylock(machine.public, ("six", "99", ""), address=f"http://{gone}"))
    machine.setenv("PIP_INDEX_URL", mirror.url)

    assert machine.provide()["six"] == "public 99"


def test_a_pipfile_lock_installs_its_default_and_develop_packages_from_their_sources(machine):
    index = machine.public.add("idna", "1").add("idna", "2").add("attrs", "1").add("click", "1")
    files = pipfile_lock(
        index, ("idna", "1", ""), develop=[("idna", "2", ""), ("attrs", "1", "")], docs=[("click", "1", "")]
    )
    locked = json.loads(files["Pipfile.lock"])
    locked["default"]["six"] = {"version": "==1", "index": "company"}
    sources = "".join(f'[[source]]\nname = "{name.lower()}"\nurl = "{name}"\n' for name in ("PUBLIC", "COMPANY"))
    machine.write({"pyproject.toml": "", "Pipfile": sources, "Pipfile.lock": json.dumps(locked)})

    found = machine.provide()

    assert [found.get(name) for name in ("idna", "attrs", "six", "click")] == [
        "public 1",
        "public 1",
        "company 1",
        None,
    ]


def test_a_pdm_lock_installs_all_that_it_lists_for_the_groups_that_are_asked_for(machine):
    machine.public.add("idna", "1").add("attrs", "1")
    entry = '[[package]]\nname = "{}"\nversion = "{}"\ngroups = ["{}"]\n'
    locked = (entry.format(*each) for each in (("six", 99, "default"), ("idna", 1, "test"), ("attrs", 1, "dev")))
    machine.write({"pyproject.toml": f"{SHOP}{VIRTUAL}[dependency-groups]\ntest = []", "pdm.lock": "".join(locked)})

    assert machine.provide().keys() & {"six", "idna", "attrs"} == {"six", "idna"}


def test_pdms_overrides_hold_and_a_monorepos_lock_holds_its_members(machine):
    index = machine.public.add("six", "1", ["idna<2"]).add("idna", "1").add("idna", "2")
    files = pdm_lock(index, ("six", "1", ""), ("idna", "2", ""))
    machine.write(files | {"pyproject.toml": SHOP + VIRTUAL + '[tool.pdm.resolution.overrides]\nidna = "2"'})
    assert machine.provide()["idna"] == "public 2"

    member = '[[package]]\nname = "shop"\nversion = "1"\npath = "./shop"\n'
    machine.write({
        "pyproject.toml": '[tool.tiercel.domains.shop]\nroot = "shop"',
        "pdm.lock": pdm_lock(index, ("six", "1", ""))["pdm.lock"] + member,
        "shop/pyproject.toml": SHOP + VIRTUAL,
        "shop/tests/unit/test_a.py": "",
    })  # fmt: skip
    assert machine.provide()["six"] == "public 1"


def test_a_branch_is_installed_at_the_commit_that_the_lock_holds(machine):
    theirs = Workspace(machine.home / "theirs")
    theirs.root.mkdir()
    theirs.git("init", "--quiet", "--initial-branch=main")
    theirs.write("pyproject.toml", '[project]\nname = "six"\nversion = "1"\n' + UV_BUILD)
    theirs.write("src/six/__init__.py", "# locked")
    theirs.commit()
    commit = theirs.git("rev-parse", "HEAD").strip()
    source = f'type = "git", url = "{theirs.root.as_uri()}", resolved_reference = "{commit}"'
    theirs.write("src/six/__init__.py", "# later")
    theirs.commit()
    six = f'six = {{ git = "{theirs.root.as_uri()}", branch = "main" }}'
    machine.write({
        "pyproject.toml": f'[tool.poetry]\nname = "shop"\npackage-mode = false\n[tool.poetry.dependencies]\n{six}',
        "poetry.lock": f'[[package]]\nname = "six"\nversion = "1"\nsource = {{ {source} }}',
    })  # fmt: skip

    machine.provide()

    (module,) = machine.environment.prefix.glob("lib/*/site-packages/six/__init__.py")
    assert module.read_text().strip() == "# locked"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pdm.lock": "[[package]]\nversion = '1'"}, "pdm.lock is not a valid lock: an entry has no 'name'"),
        ({"Pipfile": "", "Pipfile.lock": "<<<<<<<"}, "Pipfile.lock is not a valid lock"),
        ({"pylock.toml": "lock-version = '2.0'"}, "reads only version 1"),
        ({"pdm.lock": "[[package]]\nname = 'six'\nversion = '1'\nmarker = 'what'"}, "pdm.lock is not a valid lock"),
        ({"pdm.lock": "[[package]]\nname = 'six'\nversion = '7'"}, "If pdm.lock is out of date"),
    ],
)
def test_a_lock_that_cannot_be_followed_is_refused(machine, files, words):
    machine.write(files)

    with pytest.raises(TiercelError, match=words):
        machine.provide()
