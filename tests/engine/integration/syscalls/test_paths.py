"""Each way of naming a file shows in the report."""

import ctypes
import os
import platform
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.extras import needs
from support.pythons import interpreter
from support.syscalls.watched import Watched, compiled, on_linux, python
from support.tracer.lab import VERSIONS
from tiercel.agent.observer.look import signature
from tiercel.agent.syscalls import table

pytestmark = on_linux

# Each is made with a file of its own name. `D` is a descriptor of the folder, and `B` a buffer.
CALLS = {
    "read": "open(P,O_RDONLY) openat(D,P,O_RDONLY) openat2(D,P,B,24) uselib(P)",
    "stat": "stat(P,B) lstat(P,B) newfstatat(D,P,B,AT_EMPTY_PATH) statx(D,P,0,0,B) getxattr(P,X,B,9) "
    "lgetxattr(P,X,B,9) listxattr(P,B,9) llistxattr(P,B,9) getxattrat(D,P,0,X,B,16) listxattrat(D,P,0,B,9) "
    "file_getattr(D,P,B,24,0) name_to_handle_at(D,P,B,B,0)",
    "probe": "access(P,0) faccessat(D,P,0) faccessat2(D,P,0,0) readlink(P,B,9) readlinkat(D,P,B,9) chdir(P) "
    "statfs(P,B) inotify_add_watch(-1,P,1)",
    "run": "execve(P,0,0) execveat(D,P,0,0,0)",
    "write": "creat(P,0600) mkdir(P,0) mkdirat(D,P,0) mknod(P,0,0) mknodat(D,P,0,0) rmdir(P) unlink(P) "
    "unlinkat(D,P,0) symlink(X,P) symlinkat(X,D,P)",
    "read write": "truncate(P,1) chmod(P,0600) fchmodat(D,P,0600) fchmodat2(D,P,0600,0) chown(P,-1,-1) "
    "lchown(P,-1,-1) fchownat(D,P,-1,-1,0) utime(P,0) utimes(P,0) futimesat(D,P,0) utimensat(D,P,0,0) "
    "setxattr(P,X,B,1,0) lsetxattr(P,X,B,1,0) removexattr(P,X) lremovexattr(P,X) setxattrat(D,P,0,X,B,16) "
    "removexattrat(D,P,0,X) file_setattr(D,P,B,24,0) fchmod(F,0600) fchown(F,-1,-1) fsetxattr(F,X,B,1,0) "
    "fremovexattr(F,X)",
    "read write new": "rename(P,N) renameat(D,P,D,N) renameat2(D,P,D,N,0)",
    "read new": "link(P,N) linkat(D,P,D,N,0)",
}


def test_each_call_that_names_a_file_shows_as_its_way_of_using_it(folder):
    numbers, lines, expected = table.numbers(os.uname().machine), [], []
    for ways, calls in CALLS.items():
        for name, arguments in re.findall(r"(\w+)\((\S+)\)", calls):
            if name in numbers:
                file = f"sub/{name}" if "D" in arguments.split(",") else name
                (folder / file).parent.mkdir(exist_ok=True)
                (folder / file).write_text("text")
                given = f'char *P = "{name}", *N = "{name}.new", B[512] = {{0}};'
                lines.append(f"{{ {given} syscall({numbers[name]}, {arguments}); }}")
                expected += [f"write {file}.new" if way == "new" else f"{way} {file}" for way in ways.split()]
    start = 'int D = open("sub", O_DIRECTORY); char *X = "user.x";'
    program = compiled(folder, start + "\n".join(lines), before="#define F open(P, O_RDONLY)")

    assert Watched(folder, program).uses == ["probe sub", *expected]


@pytest.mark.parametrize("machine", sorted({"aarch64", platform.machine()} & table.ARCHITECTURES.keys()))
def test_the_numbers_are_those_of_the_kernels_headers(machine):
    """Arm's are the generic ones, which every machine has."""
    needs("a C compiler", shutil.which("cc"))
    header = "asm-generic/unistd.h" if machine == "aarch64" else "asm/unistd.h"
    wants = ["-D__ARCH_WANT_RENAMEAT", "-D__ARCH_WANT_NEW_STAT"]
    text = subprocess.check_output(["cc", "-dM", "-E", *wants, "-"], input=f"#include <{header}>", text=True)
    macros = dict(re.findall(r"#define (__NR\w+) (\w+)", text))
    known = {name[5:]: macros.get(value, value) for name, value in macros.items() if name.startswith("__NR_")}
    newest = max(int(value) for name, value in known.items() if name != "syscalls")
    anywhere = {name for other in table.ARCHITECTURES for name in table.numbers(other)}

    ours = {name: str(number) for name, number in table.numbers(machine).items() if number <= newest}

    assert ours == {name: value for name, value in known.items() if name in anywhere}


def test_the_flags_of_open_decide_whether_the_old_content_counts(folder):
    for name in ("both", "append", "replace", "path", "lock"):
        (folder / name).write_text("old")
    (folder / "sub").mkdir()
    (folder / "sub/b").touch()
    (folder / "sub/a").touch()
    before = signature(str(folder / "replace"))
    script = """
        open("both", "r+"), open("append", "a"), open("replace", "w").write("new"), os.open("path", os.O_PATH)
        open("new", "x"), open("new", "a"), os.open("lock", os.O_CREAT), os.path.exists("absent")
        os.listdir("sub"), open("sub/c", "w"), os.listdir("sub")
        os.utime(os.open("sub/a", os.O_RDONLY))
        os.rename("sub", "moved")
        """

    watched = Watched(folder, python(script))

    assert watched.uses == [
        *("read both", "write both", "read append", "write append", "write replace", "stat path"),
        *("write new", "read lock", "write lock", "stat absent"),
        *("probe sub", "list sub", "write sub/c", "read sub/a", "write sub/a"),
        *("write sub", "write moved", "write moved/a", "read sub/b", "write sub/b", "write moved/b", "write moved/c"),
    ]
    states = [watched.state(*use) for use in (("write", "replace"), ("stat", "absent"), ("list", "sub"))]
    assert states == [before, "", "a/b"]


def test_a_path_is_resolved_as_its_process_sees_it_at_that_moment(folder):
    for name in ("one/deep/file", "one/beside", "two/file", "three/file", "by-fd", "by-cwd", "by-thread", "\udcff"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "link").symlink_to("one/deep")
    (folder / "loop").symlink_to("loop")
    script = """
        open("link/../beside"), open(".//link/./file"), os.lstat("link"), os.path.exists("loop/x")
        os.unlink("link"), os.symlink("two", "link"), open("link/file")
        os.path.exists("absent/../by-fd")
        open(f"/dev/fd/{os.open('by-fd', os.O_PATH)}"), open("/proc/self/cwd/by-cwd")
        os.chdir("three"), open("file"), open("/proc/thread-self/cwd/../by-thread"), open(b"../\\xff")
        os.path.exists("x" * 200 + "/yyyyyyyyy" * 300), os.path.exists("z" * 5000)
        open("/proc/self/status")
        """

    watched = Watched(folder, python(script))

    assert watched.uses == [
        *("probe link", "probe one/deep", "read one/beside", "read link/file -> one/deep/file", "stat link"),
        *("probe loop", "write link", "read link/file -> two/file", "probe absent"),
        *("stat by-fd", "read by-fd", "read by-cwd"),
        *(
            "probe three",
            "read three/file",
            "read by-thread",
            "read \udcff",
            f"stat three/{'x' * 200}{'/yyyyyyyyy' * 300}",
        ),
    ]
    assert watched.state("read", "/proc/self/status")


@pytest.mark.parametrize("seed", range(3))
def test_the_real_path_is_the_one_that_the_kernel_opens_while_links_and_folders_move(folder, seed):
    chance, names = random.Random(seed), ["a", "b", "c", "d"]

    def path(*more):
        return "/".join(chance.choices([*names, *more], k=chance.randint(1, 3)))

    steps = []
    for number in range(1500):
        step = chance.choice(["mkdir", "mkdir", "symlink", "rename", "unlink", "rmdir", "open", "open", "open"])
        arguments = {"symlink": [path(), path()], "rename": [path(), path()], "open": [f"a/{path('.', '..')}/{number}"]}
        steps.append((step, arguments.get(step, [path()])))
    (folder / "x/y/z").mkdir(parents=True)
    (folder.parent / "steps").write_text(repr(steps))
    script = """
        steps = eval(open("../steps").read())
        os.chdir("x/y/z")
        for step, arguments in steps:
            try:
                if step == "open":
                    print(os.readlink(f"/proc/self/fd/{os.open(*arguments, os.O_CREAT | os.O_EXCL)}"))
                    os.unlink(*arguments)
                else:
                    getattr(os, step)(*arguments)
            except OSError:
                pass
        """

    watched = Watched(folder, python(script))

    opened = watched.stdout.split()
    reported = {Path(real).name: real for how, _, real, _ in watched.report["paths"] if how == "write"}
    assert len(opened) > 30 and not watched.incomplete
    assert [reported[Path(real).name] for real in opened] == opened


def test_the_interpreters_that_the_kernel_opens_are_run(folder):
    (folder / "outer").write_text("#! ./inner -x\n")
    (folder / "inner").write_text(f"#!{folder}/shell\n./plain\n")
    (folder / "plain").write_text("echo a shell runs this\n")
    shutil.copy("/bin/sh", folder / "shell")
    for name in ("outer", "inner", "plain"):
        (folder / name).chmod(0o755)

    watched = Watched(folder, python("os.dup2(os.open('outer', os.O_PATH), 9); os.execve(9, ['outer'], {})"))

    assert [use for use in watched.uses if use.startswith("run")] == [
        "run outer",
        "run inner",
        "run shell",
        "run plain",
    ]
    maps = subprocess.check_output(["/bin/sh", "-c", "cat /proc/$$/maps; :"], text=True)
    assert ["run", re.search(r"/\S*/ld-\S*", maps)[0]] in [use[::2] for use in watched.report["paths"]]


def test_what_it_inherits_counts(folder):
    (folder / "given").touch()
    with (folder / "given").open() as given, (folder / "log").open("a") as log:
        assert Watched(folder, ["true"], stdin=given, pass_fds=[log.fileno()]).uses == [
            *("read given", "read log", "write log")
        ]
    assert "descriptor 0" in Watched(folder, ["cat"], stdin=None, input="unseen").incomplete


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_it_works_on_each_python_and_without_privileges(folder, monkeypatch, version):
    (folder / "file").touch()
    monkeypatch.setattr(sys, "executable", str(interpreter(version)))

    def drop_capabilities():
        for capability in range(64):
            ctypes.CDLL(None).prctl(24, ctypes.c_ulong(capability))  # PR_CAPBSET_DROP

    watched = Watched(folder, ["sh", "-c", "cat file; grep CapEff /proc/$$/status"], preexec_fn=drop_capabilities)

    assert (watched.uses, watched.stdout, watched.stderr) == (["read file"], f"CapEff:\t{0:016}\n", "")
