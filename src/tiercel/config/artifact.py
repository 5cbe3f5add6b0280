"""Tells an artifact that Tiercel built from a source tree, and what its deploy left out of it."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from glob import has_magic
from pathlib import Path

from tiercel import git, versioned
from tiercel.agent import log
from tiercel.config import paths, schema
from tiercel.config.outputs import ARTIFACT_MANIFEST
from tiercel.errors import TiercelError
from tiercel.tree import above, is_never_code, is_virtualenv, relative

MANIFEST_FORMAT = 2
_PLAIN_LOG = ("--root", "--no-renames", "--no-follow", "--no-show-signature")
"""Whatever the user's git settings say."""
_MODULE, _TEST = re.compile(r".*\.py"), re.compile(r".*test.*\.py")


class NoArtifact(TiercelError):
    """The tree has a manifest, but is not the artifact that it describes."""


class Artifact:
    """A tree with a manifest that Tiercel wrote for a deploy of its configuration."""

    def __init__(self, root: Path, config: schema.Config) -> None:
        self._root = root
        manifest = {}
        with log.suppress(OSError, ValueError):
            manifest = versioned.parse((root / ARTIFACT_MANIFEST).read_bytes(), MANIFEST_FORMAT, ARTIFACT_MANIFEST)
        name, files = manifest.get("deploy"), manifest.get("files")
        is_ours = manifest.get("generator") == "tiercel" and manifest.get("format") == MANIFEST_FORMAT
        if not (is_ours and isinstance(name, str) and isinstance(files, dict) and "pyproject.toml" in files):
            raise NoArtifact("it is damaged, or Tiercel did not write it")
        if name not in config.deploys or config.deploys[name].product != manifest.get("product"):
            raise NoArtifact(f'the table has no deploy "{name}" with its product')
        self.name, self.deploy = name, config.deploys[name]
        self._files = files
        self._ships = self.deploy.ships and paths.glob_matcher(self.deploy.ships)
        self._outputs = {"build", "dist", "public", "public-docs", os.path.normpath(config.coverage.dir)}

    @cached_property
    def _listed(self) -> set[str]:
        return {*self._files, *(folder for name in self._files for folder in above(name))}

    def had(self, text: str) -> bool:
        """Whether it was built with anything that this path or glob names."""
        name = relative(self._root / text, self._root)
        return name in self._listed or (has_magic(name) and any(map(paths.glob_matcher([name]), self._files)))

    def outside_ships(self, text: str) -> bool:
        """Whether the deploy lists what it ships, and this path or glob lies in none of that."""
        return bool(self._ships and not self._ships(relative(self._root / text, self._root)))

    def confirm(self, withheld: list[str]) -> None:
        """Raises `NoArtifact` if the manifest was copied into a source tree. `withheld` are other products' paths.

        In an artifact's repository, the configuration was never without the manifest. Where there is no history to
        ask, what was left out must have left no trace.
        """
        try:
            self._confirm_by_history(withheld)
        except git.GitError:  # as in a container whose user does not own the checkout
            if next(self._traces(withheld), None):
                raise

    def _confirm_by_history(self, withheld: list[str]) -> None:
        root = self._root
        added = git.ask(root, "log", "-1", "--diff-filter=A", "--format=%H", *_PLAIN_LOG, "--", ARTIFACT_MANIFEST)
        before = f"{added.strip()}^" if added else "HEAD"
        if "tool.tiercel" in (git.ask(root, "cat-file", "blob", f"{before}:./pyproject.toml") or ""):
            raise NoArtifact("git had the table here before the manifest, so this is a source tree")
        trace = next(self._traces(withheld), None)
        if trace and (not added or git.is_shallow(root)):
            raise NoArtifact(
                f"{trace} was not built into that artifact, and no whole git history says who added it. "
                "If this is the artifact's own repository, test a full clone (fetch-depth: 0)"
            )

    def _traces(self, withheld: list[str]) -> Iterator[str]:
        """Withheld paths that are here, and the unlisted folders that may be those under another name.

        Such a folder has Python code and lies beside a withheld or a shipped path, or has tests and lies further up.
        """
        root = self._root
        yield from (top for top in withheld if not paths.is_absent(root / top))
        named = [*withheld, *(relative(root / text, root) for text in self.deploy.ships or ())]
        parents = set(map(posixpath.dirname, named))
        for folder in sorted({folder for top in named for folder in above(top) if (root / folder).is_dir()}):
            for path in sorted((root / folder).iterdir()):
                name = relative(path, root)
                if name in self._listed or name in self._outputs or is_never_code(path.name) or not path.is_dir():
                    continue
                pattern = _MODULE if folder in parents else _TEST
                if not is_virtualenv(os.listdir(path)) and any(map(pattern.fullmatch, paths.content(path))):
                    yield name
