"""Whatever goes wrong gives one message, and leaves neither a result nor a process."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from msgspec.structs import replace

from support.merge.project import Project
from tiercel.errors import EvidenceError, TiercelError

RUN_TOOL = "import os, runpy; runpy.run_path(os.path.abspath('src/tool'))"
STUCK_PLUGIN = """
    import os, pathlib, time
    pathlib.Path("../stuck.tmp").write_text(str(os.getpid()))
    os.rename("../stuck.tmp", "../stuck")
    time.sleep(600)
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write({"src/a.py": "x = 1\n"})
    before = set(psutil.Process().children())
    yield project
    assert set(psutil.Process().children()) <= before


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stick(project):
    """Makes the analyst hang, and returns a function that waits for that and returns its process."""
    project.write({".coveragerc": "[run]\nplugins = stuck", "stuck.py": STUCK_PLUGIN})

    def analyst():
        eventually((project.folder / "stuck").exists)
        return psutil.Process(int((project.folder / "stuck").read_text()))

    return analyst


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("harm", [lambda data: data.write_bytes(data.read_bytes()[:-3]), os.remove])
def test_a_damaged_or_missing_data_file_is_named(project, harm):
    data = project.collect("import a")
    harm(data)

    with project.merge() as merge, pytest.raises(EvidenceError, match=data.name):
        merge.add(project.python, [data])
        merge.finish(project.out)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_named(project):
    project.write({os.fsdecode(b"src/caf\xe9.py"): "x = 1"})

    with pytest.raises(EvidenceError, match=r"cannot name 'src/caf.*not UTF-8"):
        project.measure()


def test_a_source_that_cannot_be_parsed_is_named(project):
    project.write({"src/broken.py": "x = 1\ndef"})

    with pytest.raises(EvidenceError, match=r"Cannot analyse src/broken\.py .* at line 2"):
        project.measure()


@pytest.mark.parametrize(
    ("message", "change"),
    [
        ("src/a.py was edited", lambda src: (src / "a.py").write_text("\nx = 1\n")),
        ("src/a.py was removed", lambda src: (src / "a.py").unlink()),
        ("src/b.py was added", lambda src: (src / "b.py").write_text("")),
    ],
    ids=["edited", "removed", "added"],
)
def test_a_source_that_changes_during_the_run_is_named(project, message, change):
    with project.merge() as merge, pytest.raises(EvidenceError, match=message):
        change(project.root / "src")
        merge.finish(project.out)


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(project):
    source = project.root / "src/a.py"
    status = source.stat()

    with project.merge() as merge, pytest.raises(EvidenceError, match=r"src/a\.py was edited"):
        merge._analysts.drain(1)
        source.write_text("# = 1\n")
        os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
        merge.finish(project.out)


def test_a_script_that_is_edited_during_the_run_is_named(project):
    project.write({"src/tool": "x = 1\n"})

    with project.merge() as merge, pytest.raises(EvidenceError, match="src/tool was edited"):
        merge.add(project.python, [project.collect(RUN_TOOL)])
        project.write({"src/tool": "x = 2\n"})
        merge.finish(project.out)


def test_a_script_may_be_made_executable_during_the_run(project):
    project.write({"src/tool": "x = 1\n"})

    with project.merge() as merge:
        merge.add(project.python, [project.collect(RUN_TOOL)])
        (project.root / "src/tool").chmod(0o755)

        assert "src/tool" in merge.finish(project.out).files


def test_files_that_do_not_count_may_change(project):
    project.write({".coveragerc": "[run]\nomit = */gen_*", "src/gen_old.py": "", "src/test_a.py": ""})

    with project.merge() as merge:
        project.write({"src/gen_old.py": "def", "src/gen_new.py": "", "src/test_a.py": "def", "src/log.txt": ""})

        assert list(merge.finish(project.out, [project.root / "src/test_a.py"]).files) == ["src/a.py"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_named(project):
    (project.out / "lcov.info").symlink_to("/dev/full")

    with pytest.raises(EvidenceError, match=r"Cannot write .*lcov\.info: No space left"):
        project.measure()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[report]\nfail_under = 101", "fail_under is 101"),
        ("[paths]\ns =\n src\n lib/*", r"has lib/\*: Pattern must not end"),
        ("[run]\nomit = a/[b", "cannot be used: File pattern"),
    ],
)
def test_bad_settings_are_a_usage_error(project, settings, message):
    project.write({".coveragerc": settings})

    with pytest.raises(TiercelError, match=message) as caught:
        project.measure()

    assert caught.value.exit_code == 2


def test_an_old_coverage_py_is_a_usage_error(project):
    project.write({"old/coverage.py": "__version__, version_info = '7.5.4', (7, 5, 4)"})
    project.environ["PYTHONPATH"] = str(project.root / "old")

    with pytest.raises(TiercelError, match=r"needs coverage\.py 7\.6 or later .* has 7\.5\. ") as caught:
        project.measure()

    assert caught.value.exit_code == 2


def test_an_interpreter_that_is_gone_is_named(project):
    with pytest.raises(EvidenceError, match=r"Cannot start .*gone"):
        project.measure(inventories=[replace(project.inventory("src"), python=project.folder / "gone")])


def test_a_killed_analyst_fails_the_merge(project):
    analyst = stick(project)

    with project.merge() as merge, pytest.raises(EvidenceError, match=r"analyst .* ended by SIGTERM"):
        analyst().terminate()
        merge.finish(project.out)


def test_closing_from_another_thread_stops_a_finish(project):
    analyst = stick(project)

    with ThreadPoolExecutor() as threads, project.merge() as merge:
        finishing = threads.submit(merge.finish, project.out)
        analyst()
        merge.close()

        with pytest.raises(EvidenceError, match="was stopped"):
            finishing.result()


def test_a_busy_analyst_ends_when_the_runner_is_killed(project):
    analyst = stick(project)
    script = """if True:
        import os, sys
        from pathlib import Path
        from tiercel.coverage.merge import Merge
        from tiercel.coverage.sources import Inventory
        here = Path.cwd()
        inventory = Inventory(Path(sys.executable), here, (here / "src",), ())
        places = {"scratch": here.parent / "scratch", "log": here.parent / "log"}
        Merge(here, [inventory], loaded_only=False, cores=1, environ=os.environ, **places).start()
        input()
    """

    with subprocess.Popen([sys.executable, "-c", script], cwd=project.root, stdin=subprocess.PIPE) as runner:
        analyst()
        orphans = psutil.Process(runner.pid).children()
        runner.kill()

    assert len(orphans) == 1
    eventually(lambda: all(map(has_ended, orphans)))
