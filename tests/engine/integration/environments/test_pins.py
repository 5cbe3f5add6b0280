"""The user's pins and hashes hold beside pytest, pytest-xdist and coverage, or the run says which gave way."""

import pytest
from uv import find_uv_bin

from support.indexes import Machine
from tiercel.errors import TiercelError

SHOP = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.10"\n'
VIRTUAL = "[tool.uv]\npackage = false\n"
LISTED = '[tool.tiercel.env]\nrequirements = ["-r pins.txt"]\n'
OLD = '["coverage==7.5", "pytest==8.2"]'


@pytest.fixture
def machine(empty, monkeypatch):
    machine = Machine(empty, monkeypatch)
    machine.write({"pyproject.toml": SHOP + VIRTUAL + LISTED, "tests/test_a.py": ""})
    machine.public.add("coverage", "7.5").add("pytest", "8.2").add("pytest", "6.2")
    return machine


@pytest.mark.parametrize(
    "files",
    [
        {"pins.txt": "coverage==7.5\npytest==8.2"},
        {"pins.txt": "-c more.txt", "more.txt": "coverage==7.5\npytest==8.2"},
        {"pins.txt": "", "more.txt": "coverage==7.5\npytest==8.2", "$UV_CONSTRAINT": "more.txt"},
        {"pyproject.toml": f"{SHOP}{VIRTUAL}override-dependencies = {OLD}"},
        {"pyproject.toml": f"{SHOP}optional-dependencies.test = {OLD}\n{VIRTUAL}"},
        {"pyproject.toml": f"{SHOP}{VIRTUAL}[dependency-groups]\ntest = {OLD}"},
        {"pyproject.toml": f"{SHOP}{VIRTUAL}[dependency-groups]\ntest = {OLD}", "uv.lock": ""},
        {
            "pins.txt": "",
            "pdm.lock": 'package = [{ name = "coverage", version = "7.5" }, { name = "pytest", version = "8.2" }]',
        },
    ],
    ids=["file", "constraint", "variable", "override", "extra", "group", "uv.lock", "pdm.lock"],
)
def test_only_the_pin_that_is_too_old_gives_way_and_every_run_says_so(machine, files):
    machine.write({name: text for name, text in files.items() if name != "uv.lock"})
    if "uv.lock" in files:
        assert machine.workspace.run(find_uv_bin(), "lock").exit_code == 0

    for is_first in (True, False):
        found = machine.provide()
        assert (found["coverage"], found["pytest"], bool(machine.built)) == ("public 9", "public 8.2", is_first)
        assert "shop:unit has coverage 9 in place of 7.5, since Tiercel needs at least coverage 7.6." in machine.notes


def test_a_tool_is_chosen_to_suit_the_pins_of_its_dependencies(machine):
    machine.public.add("pytest", "9", ["six>=2"]).add("six", "1")
    machine.write({"pins.txt": "six==1"})

    found = machine.provide()

    assert (found["six"], found["pytest"], machine.notes) == ("public 1", "public 8.2", "")


def test_a_dependency_of_a_tool_gives_way_only_if_it_must(machine):
    machine.public.add("pytest-xdist", "9", ["six>=2", "idna"]).add("six", "1").add("idna", "1").add("idna", "2")
    machine.write({"pins.txt": "six==1\nidna==1"})

    found = machine.provide()

    assert (found["six"], found["idna"]) == ("public 99", "public 1")
    assert "has six 99 in place of 1, since" in machine.notes


def test_an_old_pytest_gives_way_to_the_nearest_one_with_the_plugins_that_cannot_work_with_that(machine):
    loads = "import sys\nfor word in sys.argv[1:]: __import__(word.removeprefix('-p'))"
    index = machine.public.add("pytest", "7.4", code=loads)
    index.add("pytest-mock", "1", plugin=True).add("pytest-cov", "1", ["pytest<7"], plugin=True)
    index.add("pytest-html", "1", code="import py.xml", plugin=True)
    for name in ("pytest-mock", "pytest-cov", "pytest-html"):
        index.add(name, "2", plugin=True)
    machine.write({"pins.txt": "pytest==6.2\npytest-mock==1\npytest-cov==1\npytest-html==1"})

    assert machine.provide()["pytest_mock"] == "public 1"
    assert "pytest 7.4 in place of 6.2, pytest-cov 2 in place of 1 and pytest-html 2 in place of 1," in machine.notes


def test_pins_that_clash_with_each_other_are_not_overridden(machine):
    machine.write({"pins.txt": "pytest==6.2\npytest>7"})

    with pytest.raises(TiercelError, match="No solution found"):
        machine.provide()


@pytest.mark.slow
def test_a_run_with_an_old_coverage_and_pluggy_passes_at_the_pinned_pytest_and_says_what_it_changed_once(empty):
    empty.as_shop().table(LISTED.replace("tiercel", "tiercel.domains.shop"))
    empty.write("pins.txt", "coverage==7.5.4\npytest==7.4.4\npluggy==0.13.1")
    for id in ("shop:unit", "shop:e2e"):
        empty.add_test(id, "assert pytest.__version__ == '7.4.4'")

    run = empty.tiercel("test")

    assert run.exit_code == 0 and run.text.count("in place of 7.5.4") == 1


DEMANDS = {
    "in the file": {"head.txt": "--require-hashes"},
    "in the table": {"pyproject.toml": SHOP + VIRTUAL + LISTED.replace('["', '["--require-hashes", "')},
    "by a variable": {"$UV_REQUIRE_HASHES": "1"},
    "in uv's settings": {"pyproject.toml": f"{SHOP}{VIRTUAL}pip.require-hashes = true\n{LISTED}"},
}


@pytest.mark.parametrize("demand", DEMANDS.values(), ids=DEMANDS)
def test_required_hashes_are_verified_and_a_missing_one_is_refused(machine, demand):
    index = machine.public.add("six", "1", ["idna", "setuptools"]).add("idna", "1").add("setuptools", "1")
    six, idna = (f"{name}==1 \\\n  --hash={index.hash(name, '1')}  # via\n" for name in ("six", "idna"))
    machine.write({"head.txt": "", "pins.txt": f"-r head.txt\n{six}"} | demand)
    with pytest.raises(TiercelError, match=r"hash.*idna"):
        machine.provide()

    machine.write({"pins.txt": f"-r head.txt\n{six}{idna}"})
    assert machine.provide()["six"] == "public 1"
    assert (
        "Hashes are required, but shop:unit has none for coverage, pytest, pytest-xdist, setuptools." in machine.notes
    )

    machine.write({"pins.txt": f"-r head.txt\n{six}{idna.replace(index.hash('idna', '1'), index.hash('six', '1'))}"})
    with pytest.raises(TiercelError, match="Hash mismatch for `idna"):
        machine.provide()


def test_hashes_are_verified_where_nothing_requires_them_and_beside_a_pin_that_gives_way(machine):
    hashed = "".join(
        f"{name}=={v} --hash={machine.public.hash(name, v)}\n" for name, v in (("coverage", 7.5), ("six", 99))
    )
    machine.write({"pins.txt": hashed, "$UV_NO_VERIFY_HASHES": "1"})
    assert machine.provide()["coverage"] == "public 9"

    machine.write({"pins.txt": f"six==99 --hash={machine.public.hash('pytest', '9')}"})
    with pytest.raises(TiercelError, match="Hash mismatch for `six"):
        machine.provide()
