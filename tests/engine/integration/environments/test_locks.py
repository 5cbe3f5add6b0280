"""An environment holds the versions and the files that the project's lock names."""

import shutil

import pytest
from uv import find_uv_bin

from support.indexes import Index, Machine
from tiercel.errors import TiercelError

SHOP = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["six"]\n'
VIRTUAL = "[tool.uv]\npackage = false\n"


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
    shutil.copy(machine.public.folder / "six/six-99-py3-none-any.whl", mirror.folder / "six")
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
