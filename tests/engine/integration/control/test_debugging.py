"""The debugger under --no-capture, driven through a pseudo-terminal."""

import fcntl
import os
import select
import subprocess
import termios
import time
from contextlib import contextmanager, suppress

import pytest

from support.workspace import environment

pytestmark = pytest.mark.slow


class Keyboard:
    def __init__(self, process, terminal):
        self.process, self.terminal, self._unread = process, terminal, ""

    def expect(self, text):
        deadline = time.monotonic() + 120
        while text not in self._unread:
            assert time.monotonic() < deadline, self._unread
            if select.select([self.terminal], [], [], 1)[0]:
                self._unread += os.read(self.terminal, 65536).decode(errors="replace")
            else:
                assert self.process.poll() is None, self._unread
        before, _, self._unread = self._unread.partition(text)
        return before

    def answer(self, line):
        shown = self.expect("(Pdb) ")
        os.write(self.terminal, line.encode())
        return shown


@contextmanager
def on_terminal(workspace, *arguments):
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        ["tiercel", "test", *arguments],
        cwd=workspace.root,
        env=environment(WORKSPACE_MARK=workspace.mark, NO_COLOR="1", TERM="dumb"),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        yield Keyboard(process, ours)
        assert termios.tcgetattr(theirs)[3] & termios.ECHO
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        os.close(ours)
        os.close(theirs)


def test_a_breakpoint_prompts_and_the_run_goes_on_with_its_coverage(workspace):
    workspace.add_test("shop:unit", "price = 6 * 7\nbreakpoint()\nassert checkout()")
    workspace.add_test("shop:unit", "breakpoint()\nassert discount(True)")

    with on_terminal(workspace, "--no-capture", "--footprint", "balanced") as keyboard:
        keyboard.answer("p price + 1000\n")
        assert "1042" in keyboard.answer("c\n")
        keyboard.answer("c\n")
        keyboard.expect("2 passed, 0 failed")
        assert keyboard.process.wait(60) == 0
    assert workspace.coverage()["missing_lines"] == [8]


def test_pdb_opens_at_a_failure_and_quitting_ends_the_run(workspace):
    workspace.add_test("shop:unit", "price = 6 * 7\nassert price == 0")
    workspace.add_test("shop:e2e", "Path('reached').touch()")

    with on_terminal(workspace, "--no-capture", "--no-coverage", "--", "--pdb") as keyboard:
        assert "assert 42 == 0" in keyboard.answer("p price + 1000\n")
        assert "1042" in keyboard.answer("q\n")
        keyboard.expect("0 passed, ")
        assert keyboard.process.wait(60) == 1
    assert not (workspace.root / "reached").exists()
