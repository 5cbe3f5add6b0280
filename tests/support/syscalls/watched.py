"""Runs small programs under the kernel's observer."""

import json
import shutil
import subprocess
import sys
import textwrap

import pytest

from support.extras import needs
from tiercel.agent.syscalls import wrapped

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has seccomp")

_HEADERS = "errno fcntl signal stdio stdlib string unistd sys/stat sys/syscall sys/time sys/wait"


class Watched:
    """A command that has run in a folder, and its report."""

    def __init__(self, folder, command, **options):
        self.folder, report = folder, folder.parent / "report.json"
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 60} | options
        done = subprocess.run(wrapped(list(map(str, command)), report), cwd=folder, **options)
        self.code, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
        print(self.stdout, self.stderr)  # shown if the test fails
        self.report = json.loads(report.read_text())
        self.incomplete, self.connections = self.report["incomplete"], self.report["connections"]

    @property
    def uses(self):
        """Those in the folder, in order: the way, the path, and the real path if it differs. It must have passed."""
        assert (self.code, self.incomplete) == (0, "")
        inside = f"{self.folder}/"
        return [
            f"{how} {path if path == real else f'{path} -> {real}'}".replace(inside, "")
            for how, path, real, _ in self.report["paths"]
            if path.startswith(inside) or real.startswith(inside)
        ]

    def state(self, how, name):
        return next(use[3] for use in self.report["paths"] if use[:2] == [how, str(self.folder / name)])


def python(script):
    return [sys.executable, "-I", "-S", "-c", f"import os, sys\n{textwrap.dedent(script)}"]


def compiled(folder, body, before="", flags=()):
    """A C program with this `main`. It lies beside the folder."""
    needs("a C compiler", shutil.which("cc"))
    includes = "".join(f"#include <{name}.h>\n" for name in _HEADERS.split())
    source = f"#define _GNU_SOURCE\n{includes}{before}\nint main(int argc, char **argv) {{ {body} }}"
    program = folder.parent / "program"
    subprocess.run(["cc", "-w", "-x", "c", "-", "-o", program, *flags], input=source, text=True, check=True)
    return [program]
