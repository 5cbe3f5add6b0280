"""An observed command does what it would do unobserved, and the report says when it cannot show all of that."""

import json
import os
import shutil
import signal
import subprocess

import psutil
import pytest

from support.extras import needs
from support.syscalls.watched import Watched, compiled, on_linux, python
from support.workspace import wait_until
from tiercel.agent.syscalls import table, wrapped

pytestmark = on_linux
slow = pytest.mark.slow

ALARMS = """
    struct sigaction action = {.sa_handler = tick, .sa_flags = %s};
    struct itimerval often = {{0, 100}, {0, 100}};
    for (int calm = 0; calm < 1000; calm++) access(".", F_OK);
    sigaction(SIGALRM, &action, 0);
    setitimer(ITIMER_REAL, &often, 0);
    while (ticks < 3000) if (access(".", F_OK)) failures++;
    printf("%%d failures", failures);
    """
TICK = "volatile int ticks, failures; void tick(int number) { ticks++; }"


def test_it_starts_as_it_would_unobserved(folder):
    script = (
        "env; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; cut -d' ' -f5,6 /proc/$$/stat; echo no >&2"
    )
    command, env = ["sh", "-c", f"{script}; exit 7"], {"PATH": os.environ["PATH"], "PYTHONHOME": "/nowhere"}
    plain = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    watched = Watched(folder, command, env=env)

    assert (watched.code, watched.stdout, watched.stderr, watched.incomplete) == (7, plain.stdout, "no\n", "")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "kill -KILL $$"], -signal.SIGKILL),
        (["sh", "-c", "kill -PIPE $$"], -signal.SIGPIPE),
        (["sh", "-c", "trap '' TERM; kill 0; ls"], 0),
        (["./absent"], 127),
    ],
)
def test_it_ends_as_it_would_unobserved(folder, command, code):
    watched = Watched(folder, command, start_new_session=True)

    assert (watched.code, watched.incomplete) == (code, "")


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_reaches_it_once(folder, send, number):
    script = f"""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number:d}])
        open("ready", "w")
        signal.sigwait([{number:d}])
        open("handled", "w")
        sys.exit(4 if signal.sigtimedwait([{number:d}], 0.1) else 3)
        """
    command = wrapped(python(script), folder / "report")
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, start_new_session=True) as process:
        wait_until((folder / "ready").exists)
        send(process.pid, number)

    assert process.returncode == 3 and "handled" in (folder / "report").read_text()


@slow
def test_signals_that_restart_a_call_change_nothing_though_an_idle_process_could_be_interrupted(folder):
    (program,) = compiled(folder, ALARMS % "SA_RESTART", TICK)

    script = f"import signal; signal.signal(signal.SIGALRM, print); os.system('exec {program}')"

    watched = Watched(folder, python(script))

    assert (watched.stdout, watched.incomplete) == ("0 failures", "")


@slow
def test_a_child_that_ends_fails_no_call_of_dash(folder):
    needs("dash", shutil.which("dash"))
    script = "for _ in $(seq 300); do : & for _ in 1 2 3 4 5 6; do [ -d . ] || echo failed; done; done; wait"

    watched = Watched(folder, ["dash", "-c", script])

    assert (watched.code, watched.stdout, watched.incomplete) == (0, "", "")


@slow
def test_a_call_that_a_signal_may_have_failed_stops_it_and_it_runs_again(folder):
    watched = Watched(folder, compiled(folder, ALARMS % "0", TICK))

    assert (watched.code, watched.stdout, watched.report["hindered"]) == (0, "0 failures", False)
    assert watched.incomplete == "a signal may have interrupted program while it was being observed"


@slow
def test_a_setuid_program_keeps_its_privileges(empty):
    if os.getuid() == 0:
        program = shutil.copy(shutil.which("id"), empty.root / "id")
        os.chown(program, 1, 1)
        os.chmod(program, 0o4755)
        script = "./id -u"
    else:
        script = "su --version"
    empty.write("pyproject.toml")
    empty.add_task("who", f"{script} > who; grep NoNewPrivs /proc/self/status >> who", outputs=["who"])
    expected = subprocess.check_output(["sh", "-c", script], cwd=empty.root, text=True)

    runs = [empty.run_tasks("who") for _ in range(2)]

    assert [run.tasks for run in runs] == [{"who": "ran"}] * 2
    assert empty.read("who") == f"{expected}NoNewPrivs:\t0\n"
    assert "gets no privileges while it is observed" in runs[0].text


@slow
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('chroot("absent");', "with chroot"),
        ("syscall(SYS_setns, -1, 0);", "with setns"),
        (f"syscall({table.NEWEST + 400});", "newer than this Tiercel"),
        ('long how[3] = {0, 0, 0x10}; syscall(437, AT_FDCWD, "/x", how, 24);', "RESOLVE_IN_ROOT"),
        ("syscall(0x40000000 | SYS_getpid);", "32-bit"),
        ("access((char *) 8, 0);", "could not be read"),
        ('write(creat("alien", 0700), "\\0", 1); execl("alien", "alien", NULL);', "neither a script nor"),
        ("syscall(SYS_ptrace, 0x4200, getpid(), 0, 0x80);", "a filter of its own"),
        ("return syscall(SYS_prctl, 38, 1, 0, 0, 0) || syscall(SYS_seccomp, 1, 8, &allow, 0) < 0;", "one listener"),
    ],
    ids=lambda value: value[:16],
)
def test_what_cannot_be_seen_runs_and_is_incomplete(folder, body, reason):
    allow = "struct { short count; long *code; } allow = {1, (long[]) {0x7fff000000000006}};"

    watched = Watched(folder, compiled(folder, body, allow))

    assert watched.code == 0 and reason in watched.incomplete


def test_io_uring_is_absent_as_on_an_old_kernel(folder):
    script = """
        import ctypes, errno
        ctypes.CDLL(None, use_errno=True).syscall(425, 1, 0)
        print(errno.errorcode[ctypes.get_errno()])
        """

    watched = Watched(folder, python(script))

    assert (watched.stdout, watched.incomplete) == ("ENOSYS\n", "")


def test_inside_an_observed_command_it_runs_and_only_the_outer_report_shows_it(folder):
    (folder / "file").write_text("text")

    outer = Watched(folder, wrapped(["cat", "file"], folder / "inner"))

    assert outer.stdout == "text" and "read file" in outer.uses
    assert "observes them already" in json.loads((folder / "inner").read_text())["incomplete"]


def test_a_daemon_lives_on_and_can_still_open_files(folder):
    os.mkfifo(folder / "go")

    watched = Watched(folder, ["sh", "-c", "(read line < go; ls > listed; mv listed done) >/dev/null 2>&1 &"])
    (folder / "go").write_text("\n")

    assert (watched.code, watched.incomplete) == (0, "one of its processes outlives it")
    assert wait_until((folder / "done").exists) and "go" in (folder / "done").read_text()


@slow
def test_if_the_listener_is_killed_it_runs_again_unobserved(folder):
    script = "[ -e began ] && exec echo again; touch began; sleep 60"
    command = wrapped(["sh", "-c", script], folder / "report")
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        wait_until((folder / "began").exists)
        psutil.Process(process.pid).children()[0].kill()

        assert (process.stdout.read(), process.wait()) == (b"again\n", 0)
    assert not (folder / "report").exists()


@slow
def test_a_keeper_sees_a_task_to_its_end_however_that_comes(empty):
    empty.write("pyproject.toml")
    empty.write("last-words", "one")
    leaves = "(trap 'cat last-words > out; exit' TERM; echo > $TMPDIR/up; sleep 60 & wait) &"
    empty.add_task("leaves", f"mkfifo $TMPDIR/up; {leaves} read line < $TMPDIR/up", outputs=["out"])
    empty.add_task("crashes", "kill -SEGV $$")
    empty.add_task("hangs", "while :; do ls >/dev/null; done", timeout=0.01)
    empty.add_task("waits", "trap 'touch interrupted; exit 1' INT; touch waiting; sleep 60")

    first = empty.run_tasks("leaves", "crashes", "hangs")
    empty.write("last-words", "two")
    second = empty.run_tasks("leaves")
    started = empty.start("tiercel", "run", "waits")
    wait_until((empty.root / "waiting").exists)
    started.process.send_signal(signal.SIGINT)

    assert first.tasks == {"leaves": "ran", "crashes": "signaled", "hangs": "timeout"}
    assert (second.tasks, empty.read("out")) == ({"leaves": "ran"}, "two")
    assert empty.run_tasks("leaves").tasks == {"leaves": "reused"}
    assert started.wait().exit_code == 130 and (empty.root / "interrupted").exists()
