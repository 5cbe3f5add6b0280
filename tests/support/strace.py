"""The files that a command uses according to strace, in the same terms as those of an `Accesses` report.

It shares no code and no list of calls with the observer: strace knows which calls take a path, and the kernel tells
it the real path of each file that was opened.
"""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from support.extras import needs

_HEX = r"(?:\\x[0-9a-f]{2})*"
_CALL = re.compile(rf"(?P<name>\w+)\((?P<arguments>.*)\) += (?P<result>-?\d+|\?)(?:<(?P<opened>{_HEX})>)?")
_PATH = re.compile(rf'(?:<({_HEX})>, )?"({_HEX})"')
_WRITES = re.compile(r"creat|truncate|mkdir|mknod|rmdir|unlink|rename|symlink|[fl]?ch(mod|own)|f?utime|l?(set|remove)x")
_WRITING_FLAGS = re.compile("O_WRONLY|O_RDWR|O_CREAT|O_TRUNC")
_OF_NO_FILE = ("/proc/", "/sys/", "/dev/")


@dataclass
class Files:
    named: set = field(default_factory=set)
    """Every path that was asked about, whether it exists or not."""
    read: set = field(default_factory=set)
    """The real paths of what was opened for reading."""
    written: set = field(default_factory=set)
    listed: set = field(default_factory=set)
    run: set = field(default_factory=set)

    def settled(self):
        """With the links in each folder resolved as they are now, and without what is no file's."""

        def settle(paths):
            paths = (os.path.split(path.rstrip("/") or "/") for path in paths if not f"{path}/".startswith(_OF_NO_FILE))
            return {os.path.normpath(os.path.join(os.path.realpath(folder), name)) for folder, name in paths}

        return Files(*map(settle, vars(self).values()))


def files_in(accesses):
    files = Files()
    for how, path, real, state in accesses["paths"]:
        files.named.add(path)
        if how == "write":
            files.written.add(path)
        elif how == "list":
            files.listed.add(real)
        elif how == "read" and state:
            files.read.add(real)
        elif how == "run" and state:
            files.run.add(path)
    return files.settled()


def traced(command, cwd, env=None, *, is_wrapper=False):
    """Runs a command, which must pass. With `is_wrapper` only the programs that it starts count."""
    needs("strace", shutil.which("strace"))
    with tempfile.TemporaryDirectory() as logs:
        calls = "trace=%file,%process,fchdir,fchmod,fchown,/getdents"
        options = ["-ff", "-qq", "-y", "-xx", "-s", "4096", "-e", calls, "-e", "signal=none", "-o", f"{logs}/of"]
        subprocess.run(["strace", *options, *command], cwd=cwd, env=env, stdin=subprocess.DEVNULL, check=True)
        threads = {
            log.suffix[1:]: [call for line in log.read_text().splitlines() if (call := _CALL.match(line))]
            for log in Path(logs).iterdir()
        }
    (first,) = threads.keys() - {call["result"] for calls in threads.values() for call in calls if _forks(call)}
    files = Files()
    _follow(threads, first, [str(cwd)], 2 if is_wrapper else 1, files)
    return files.settled()


def _forks(call):
    return call["name"] in ("clone", "clone3", "fork", "vfork")


def _text(escaped):
    return os.fsdecode(bytes.fromhex(escaped.replace("\\x", "")))


def _follow(threads, thread, cwd, execs_to_wait, files):
    for call in threads.get(thread, ()):
        name, arguments, has_passed = call["name"], call["arguments"], call["result"] != "-1"
        execs_to_wait -= name.startswith("execve")
        if _forks(call):
            _follow(threads, call["result"], cwd if "CLONE_FS" in arguments else [*cwd], execs_to_wait, files)
        elif execs_to_wait <= 0 and name != "getcwd":
            paths = _paths(name, arguments, cwd[0])
            _note(name, arguments, paths, has_passed, call["opened"], files)
            if name.endswith("chdir") and has_passed:
                cwd[0] = os.path.realpath(paths[0])


def _paths(name, arguments, cwd):
    if (
        name.startswith(("getdents", "fchdir"))
        or name in ("fchmod", "fchown")
        or re.match(r"\d+<[^>]*>, NULL", arguments)
    ):
        is_a_look = name.startswith(("stat", "newfstat"))
        return [] if is_a_look else [_text(re.search(f"<({_HEX})>", arguments)[1])]
    found = _PATH.findall(arguments)
    found = found[:2] if name.startswith(("rename", "link")) else found[-1:] if "symlink" in name else found[:1]
    return [_reached(os.path.join(_text(folder) or cwd, _text(path))) for folder, path in found if path]


def _reached(path):
    """No ".." leads out of a folder that is absent."""
    steps = (path[: up.start()] for up in re.finditer(r"/\.\.(?=/|$)", path))
    return next((folder for folder in steps if folder and not os.path.isdir(folder)), path)


def _note(name, arguments, paths, has_passed, opened, files):
    if name != "fchdir":
        files.named.update(paths)
    if name.startswith("getdents"):
        files.listed.update(paths)
    elif name.startswith("execve") and has_passed:
        files.run.update(paths)
    elif name.startswith("link"):
        files.written.update(paths[1:])
    elif _WRITES.match(name):
        files.written.update(paths)
    elif name.startswith("open") and not re.search("O_PATH|O_DIRECTORY|O_TMPFILE", arguments):
        if _WRITING_FLAGS.search(arguments):
            files.written.update(paths)
        if opened and not re.search("O_WRONLY|O_TRUNC|O_EXCL", arguments):
            files.read.add(_text(opened))
