"""pytest-cov's `no_cover` marker and fixture."""

import pytest

from support.tracer.lab import THIS_VERSION, VERSIONS

SOURCE = """\
def both(flag):
    if flag:
        return 1
    return 0
def marked():
    return 2
def by_fixture():
    return 3
def in_setup():
    return 4
def in_child():
    return 5
def in_fork():
    return 6
def in_thread():
    return 7
def raises():
    raise ValueError
def in_later_child():
    return 8
"""
TESTS = """
    import threading
    import shop

    @pytest.fixture
    def prepared():
        shop.in_setup()

    @pytest.mark.no_cover
    def test_a(prepared):
        import shop.late
        assert shop.marked() == 2
        for _ in range(50):
            shop.both(True), shop.both(False)
        pytest.raises(ValueError, shop.raises)
        subprocess.run([sys.executable, "-c", "import shop; shop.in_child()"], check=True)
        if not (pid := os.fork()):
            shop.in_fork()
            os._exit(0)
        os.waitpid(pid, 0)
        (thread := threading.Thread(target=shop.in_thread)).start()
        thread.join()

    def test_b(no_cover):
        shop.by_fixture()

    def test_c():
        shop.both(True)
        shop.late.used()
        subprocess.run([sys.executable, "-c", "import shop; shop.in_later_child()"], check=True)
"""
TRACERS = [
    pytest.param(version, driver, marks=() if (version, driver) == (THIS_VERSION, "native") else pytest.mark.slow)
    for version, driver in [
        *((python, driver) for python in VERSIONS for driver in ("native", "ctrace")),
        ("3.14", "sysmon"),
    ]
]


@pytest.mark.parametrize(("version", "driver"), TRACERS)
def test_what_only_such_a_test_runs_is_not_covered(workspace, request, version, driver):
    workspace.write("pytest.ini", "[pytest]\naddopts = --strict-markers")
    workspace.write("src/shop/__init__.py", SOURCE)
    workspace.write("src/shop/late.py", "def used():\n    return 1\n")
    workspace.add_file("shop:unit", TESTS)
    other = None if version == THIS_VERSION else request.getfixturevalue("virtualenv")(version)
    variables = {"VIRTUAL_ENV": str(other.parents[1])} if other else {}

    run = workspace.tiercel("test", "--env", "current", "--coverage-driver", driver, env=variables)

    assert run.exit_code == 0 and "lower bound" not in run.text
    assert workspace.coverage()["missing_lines"] == [4, 6, 8, 12, 14, 16, 18]
    assert workspace.coverage()["missing_branches"] == [[2, 4]]
    assert workspace.coverage("src/shop/late.py")["executed_lines"] == [2]


def test_such_a_test_is_reused_until_the_code_that_it_ran_changes(workspace):
    workspace.table('[tool.tiercel.projects."shop:unit"]\ncache = true')
    workspace.add_file("shop:unit", "import shop\ndef test_a(no_cover): assert shop.checkout() == 'paid'")
    workspace.tiercel("test")

    again = workspace.tiercel("test")
    workspace.write("src/shop/__init__.py", workspace.read("src/shop/__init__.py").replace("paid", "owed"))
    edited = workspace.tiercel("test")

    assert again.exit_code == 0 and "reused" in again.stdout
    assert edited.outcomes == {"test_a": "failure"}


def test_it_holds_in_pytest_xdists_workers(workspace):
    workspace.table('[tool.tiercel.projects."shop:unit"]\nisolation = "project"\nparallel = true')
    workspace.write("src/shop/__init__.py", SOURCE)
    workspace.add_file("shop:unit", "import shop\ndef test_a(no_cover): shop.marked()\ndef test_b(): shop.in_setup()")

    run = workspace.tiercel("test", "--footprint", "ci")

    executed = workspace.coverage()["executed_lines"]
    assert run.exit_code == 0 and 10 in executed and 6 not in executed
