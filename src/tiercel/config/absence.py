"""What a tree may lack: the whole of an optional product or delegate, and in an artifact what its deploy left out."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from glob import has_magic
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from tiercel.config import paths, schema
from tiercel.config.outputs import ARTIFACT_MANIFEST
from tiercel.config.validation import ConfigError, subkey
from tiercel.tree import Subtrees, above, relative

if TYPE_CHECKING:
    from tiercel.config.artifact import Artifact


def owned(root: Path, product: schema.Product) -> list[Path]:
    """The folders and files that a product owns."""
    return [Path(os.path.normpath(root / text)) for text in product.owns]


class Absent(Struct, frozen=True):
    """Says that this tree rightly lacks a project."""

    cwd: str
    """Where its tests would be."""
    why: str
    left_out: bool
    """Whether the tree is an artifact whose deploy left the project out."""


class Absence(Struct):
    """What this tree rightly lacks, each with the reason that a skip gives. `pruning` fills in the last four."""

    root: Path
    artifact: Artifact | None = None
    generated: Subtrees = Subtrees(())
    """The outputs of tasks, which a fresh checkout lacks."""
    _manifest_note: str = ""
    _withheld: set[str] = set()
    missing: dict[str, str] = {}
    """Folders and files."""
    products: dict[str, str] = {}
    projects: dict[str, Absent] = {}
    tasks: dict[str, str] = {}
    """Those that were taken out, by their names."""
    gates: dict[str, str] = {}
    """Those that were taken out, by their keys."""
    sources: dict[str, str] = {}
    """The domains of whose sources some may be absent."""

    def find(self, config: schema.Config) -> None:
        """Looks at the tree. Raises `ConfigError` for a product or a delegate that is wrongly missing."""
        outputs = (text for task in config.tasks.values() for text in task.outputs)
        self.generated = Subtrees(Path(os.path.normpath(os.path.join(self.root, text))) for text in outputs)
        if os.path.lexists(self.root / ARTIFACT_MANIFEST):
            self._add_artifact(config)
        for name, product in config.products.items():
            self._add_product(name, product)
        delegates = [(id, project.delegate) for id, project in config.projects.items() if project.delegate]
        for id, delegate in sorted(delegates, key=lambda pair: not pair[1].optional):
            self._add_delegate(delegate, f"{subkey('projects', id)}.delegate.cwd")

    @property
    def partial(self) -> bool:
        """Whether part of the tree may be missing."""
        return bool(self.missing or (self.artifact and self.artifact.deploy.ships))

    def explains(self, text: str) -> str | None:
        """Why this path or glob names nothing here, if it rightly does."""
        if not self.partial:
            return None
        name = relative(self.root / text, self.root)
        if top := self._missing_top(name):
            return self.missing[top]
        why = None if self.artifact and self.artifact.had(name) else self.reaches(text)
        return None if not why or not all(map(self._missing_top, paths.find_glob(self.root, name))) else why

    def reaches(self, text: str) -> str | None:
        """Why this path or glob may name less here than in the whole tree."""
        name = relative(self.root / text, self.root)
        parts = Path(name).parts
        parts = parts[: parts.index("**")] if "**" in parts else parts
        for top, why in self.missing.items():
            if all(map(fnmatchcase, top.split("/"), parts)) or self._missing_top(name) == top:
                # A folder above it vanishes with it from an artifact. Elsewhere that folder may have been renamed.
                is_above = not has_magic(name) and top.startswith(f"{name}/") and not os.path.exists(self.root / name)
                if self.artifact or not is_above:
                    return why
        return self._unshipped(name)

    def why_missing(self, text: str) -> str | None:
        """Why this path is absent, if it lies in an absent product or delegate."""
        return self.missing.get(self._missing_top(relative(self.root / text, self.root)) or "")

    def is_left_out(self, why: str) -> bool:
        """Whether the reason is that the deploy left something out of this artifact."""
        return bool(self.artifact) and (why == self._not_shipped or why in map(self.missing.get, self._withheld))

    @property
    def _not_shipped(self) -> str:
        return f"the deploy {self.artifact and self.artifact.name} does not ship it"

    def _unshipped(self, name: str) -> str | None:
        artifact = self.artifact
        if artifact and artifact.outside_ships(name) and not name.startswith("../") and not artifact.had(name):
            return self._not_shipped
        return None

    def _missing_top(self, name: str) -> str | None:
        return next((top for top in (name, *above(name)) if top in self.missing), None)

    def _add_artifact(self, config: schema.Config) -> None:
        from tiercel.config.artifact import Artifact, NoArtifact

        try:
            built = Artifact(self.root, config)
            others = (product for name, product in config.products.items() if name != built.deploy.product)
            withheld = [relative(top, self.root) for product in others for top in owned(self.root, product)]
            built.confirm(withheld)
            self.artifact, self._withheld = built, set(withheld)
        except NoArtifact as error:
            self._manifest_note = f"\n{ARTIFACT_MANIFEST} excuses nothing: {error}."

    def _add_product(self, name: str, product: schema.Product) -> None:
        root, key = self.root, f"{subkey('products', name)}.owns"
        tops = [relative(top, root) for top in owned(root, product)]
        gone = [top for top in tops if paths.is_absent(root / top)]
        if self.artifact and name == self.artifact.deploy.product:
            self.missing |= {top: why for top in gone if (why := self._unshipped(top))}
            tops = [top for top in tops if top not in self.missing]
            gone = [top for top in gone if top in tops]
        if all(root / top in self.generated and top not in self._withheld for top in gone):
            return
        if not self._withheld.issuperset(gone):
            gone.sort(key=lambda top: root / top in self.generated)
            if not product.optional:
                raise self._error(
                    key, gone[0], "Correct the path, or set optional = true if a tree may lack the product."
                )
            if here := [top for top in tops if top not in gone and root / top not in self.generated]:
                whole = f'An optional product is all there or all absent, and "{here[0]}" is there.'
                raise self._error(key, gone[0], whole)
        self.products[name] = f"the product {name} is not in this tree, which has no {', '.join(gone)}"
        self.missing |= dict.fromkeys(gone, self.products[name])

    def _add_delegate(self, delegate: schema.Delegate, key: str) -> None:
        root = self.root
        folder = paths.inside(root, delegate.cwd, key)
        if self.explains(delegate.cwd) or folder in self.generated:
            return
        if delegate.optional and paths.is_absent(folder):
            self.missing[relative(folder, root)] = f"its folder {delegate.cwd} is not in this tree"
        elif not os.path.exists(folder) or paths.leftovers(root, folder):
            raise self._error(key, delegate.cwd, "Correct the path, or set optional = true if a tree may lack it.")
        else:
            paths.folder(root, delegate.cwd, key)

    def _error(self, key: str, text: str, advice: str) -> ConfigError:
        try:
            path = paths.existing(self.root, text, key)
        except ConfigError as error:
            error.args = (f"{error} {advice}{self._manifest_note}",)
            return error
        state = paths.leftovers(self.root, path) or "is empty, or holds only hidden files"
        return ConfigError(key, f'names "{text}", which {state}. {advice}{self._manifest_note}')
