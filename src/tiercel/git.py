"""The few questions that Tiercel asks git."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tiercel.agent import log
from tiercel.errors import TiercelError

if TYPE_CHECKING:
    import subprocess

# What `git rev-parse --local-env-vars` lists, less configuration, and what a hook that receives a push gets too.
# A hook sets these to its own repository.
_LOCAL = frozenset(
    f"GIT_{name}"
    for name in (
        "ALTERNATE_OBJECT_DIRECTORIES", "COMMON_DIR", "DIR", "GRAFT_FILE", "IMPLICIT_WORK_TREE", "INDEX_FILE",
        "INTERNAL_SUPER_PREFIX", "NO_REPLACE_OBJECTS", "OBJECT_DIRECTORY", "PREFIX", "QUARANTINE_PATH",
        "REPLACE_REF_BASE", "SHALLOW_FILE", "WORK_TREE",
    )
)  # fmt: skip

_NAMED_PATH = re.compile(rb"(?<![\w./])\./")  # each language has its own quotation marks
_DAMAGE = re.compile(
    rb"(?im)^(error|fatal): (unable to|could not|failed to|bad tree|object file|(loose|packed) object|.*: bad file$)"
)


class GitError(TiercelError):
    """There is a repository, and git refuses it, fails on it or is not installed."""


def outside_hook(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables without those by which a git hook would point git at its own repository."""
    return {name: value for name, value in environ.items() if name not in _LOCAL}


def run(
    root: Path, *arguments: str, feed: bytes = b"", environ: Mapping[str, str] = os.environ
) -> subprocess.CompletedProcess[bytes]:
    """Runs git in `root`, with `feed` as its input. Raises `FileNotFoundError` if there is no git."""
    import subprocess

    log.debug("running git %s", " ".join(arguments))
    return subprocess.run(
        ["git", "--literal-pathspecs", *arguments],
        cwd=root,
        env=outside_hook(environ) | {"GIT_OPTIONAL_LOCKS": "0"},
        input=feed,
        capture_output=True,
        check=False,
    )


def ask(root: Path, *arguments: str) -> str | None:
    """git's answer, or None if there is no repository or no answer. Raises `GitError` if it cannot read one."""
    done = _attempt(root, *arguments)
    if done and done.returncode not in (0, 1):
        # git exits alike over a name that it does not know and over a broken repository. And some commands, such as
        # `diff`, take a repository that they refuse for none.
        check(root)
        if done.returncode < 0 or (is_in_repository(root) and _meets_damage(root, arguments)):
            raise _failure(root, done)
    return os.fsdecode(done.stdout) if done and done.returncode == 0 else None


def _meets_damage(root: Path, arguments: Iterable[str]) -> bool:
    """Only the command that needs a damaged object notices it, and only its words tell. So it is asked in English."""
    return bool(_DAMAGE.search(run(root, *arguments, environ=os.environ | {"LC_ALL": "C"}).stderr))


def check(root: Path) -> None:
    """Raises `GitError` if `root` is in a repository whose settings, index or HEAD git cannot read."""
    if is_in_repository(root):
        _require(root, "ls-files", "--", ".git")
        _check_head(root)


def is_in_repository(root: Path) -> bool:
    """Whether git's search would come to a `.git`, sound or not. git's own words for that vary with the locale."""
    folder = Path(os.path.realpath(root))
    ceilings = set(map(os.path.realpath, filter(None, os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep))))
    crosses = os.environ.get("GIT_DISCOVERY_ACROSS_FILESYSTEM", "").lower() in ("1", "true", "yes", "on")
    for top in (folder, *folder.parents):
        if _is_repository(top / ".git"):
            return True
        if str(top.parent) in ceilings or (not crosses and os.path.ismount(top)):
            break
    return False


def _is_repository(path: Path) -> bool:
    try:
        return bool({"HEAD", "objects"}.intersection(os.listdir(path)))
    except OSError:  # a worktree's or a submodule's is a file, and another user's may be closed
        return os.path.lexists(path)


def _attempt(root: Path, *arguments: str, feed: bytes = b"") -> subprocess.CompletedProcess[bytes] | None:
    """None if there is neither git nor a repository."""
    try:
        return run(root, *arguments, feed=feed)
    except FileNotFoundError:
        if is_in_repository(root):
            raise GitError(f"{root} is in a git repository, and git is not on PATH. Install git.") from None
        return None


def _require(root: Path, *arguments: str) -> str | None:
    """For a question to which any sound repository has an answer. None if there is no repository."""
    done = _attempt(root, *arguments)
    if done and done.returncode and is_in_repository(root):
        raise _failure(root, done)
    return os.fsdecode(done.stdout) if done and done.returncode == 0 else None


def _failure(root: Path, done: subprocess.CompletedProcess[bytes]) -> GitError:
    output = done.stderr.decode(errors="replace").strip() or f"It ended with exit code {done.returncode}."
    return GitError(f"git cannot read the repository that holds {root}:\n{output}")


def _check_head(root: Path) -> None:
    """Unlike `rev-parse`, these tell a branch that has no commit yet from one that is damaged."""
    _require(root, "branch", "--show-current")
    _require(root, "diff", "--cached", "--name-only", "--", ".git")


def commit(root: Path) -> str | None:
    """The commit at HEAD; None if there is no repository, or no commit yet."""
    answer = ask(root, "rev-parse", "--verify", "--quiet", "HEAD")
    if answer is None and is_in_repository(root):
        _check_head(root)
    return answer and answer.strip()


def commit_if_known(root: Path) -> str | None:
    """For a record that only mentions the commit, and so can do without."""
    with log.suppress(GitError):
        return commit(root)
    return None


def is_shallow(root: Path) -> bool:
    return ask(root, "rev-parse", "--is-shallow-repository") == "true\n"


def ignored(root: Path, names: Iterable[str], *, tracked_too: bool = False) -> set[str]:
    """Those of these paths, relative to `root`, that are untracked and that git ignores. A folder's ends in a slash."""
    options = ["-z", "--stdin", "-v", "-n", *(["--no-index"] if tracked_too else [])]
    waiting, found = list(names), set()
    while waiting:
        feed = b"".join(b"./" + os.fsencode(name) + b"\0" for name in waiting)
        if not (done := _attempt(root, "--no-literal-pathspecs", "check-ignore", *options, feed=feed)):
            break
        patterns = done.stdout.split(b"\0")[2::4]
        found |= {name for name, pattern in zip(waiting, patterns, strict=False) if pattern[:1] not in (b"", b"!")}
        # git gives up at a path in a submodule or behind a link, and names it. The rest are asked again.
        is_refused = len(patterns) < len(waiting) and _NAMED_PATH.search(done.stderr)
        if done.returncode not in (0, 1) and not is_refused:
            check(root)
        waiting = waiting[len(patterns) + 1 :] if is_refused else []
    return found


def tracked(root: Path, paths: Iterable[Path | str], *options: str) -> set[str]:
    """The files that git tracks at or below these paths, relative to `root`. None where git cannot say."""
    with log.suppress(GitError):
        return set(files(root, *options, "--", *map(str, paths)) or ())
    return set()


def files(root: Path, *options: str) -> list[str] | None:
    """`git ls-files` below `root`, relative to it. None if there is no repository."""
    answer = _require(root, "ls-files", "-z", *options)
    return None if answer is None else sorted(set(answer.split("\0")) - {""})
