"""What one tool's settings say about package indexes, in terms that all the tools share."""

from __future__ import annotations

import os
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from msgspec import Struct, structs

Tool = Literal["pip", "uv", "Poetry", "PDM", "Pipenv"]
_SHORTEST_TOKEN = 8
_LIKE_A_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.%+-]+")
# A password may hold a slash that nobody escaped. A port may not.
USERINFO = re.compile(r"""(?<=://)(?:[^/\s:@\["]*:(?!\d+/)[^\s"]*|[^/\s"]*)@""")


class Index(Struct, frozen=True):
    """A package index, or a page or folder of files."""

    url: str
    """Without credentials; a folder's is its absolute path. Empty for the user's default index."""
    name: str = ""
    username: str = ""
    password: str = ""
    settings: dict[str, Any] = {}
    """More keys of uv's `[[index]]`, such as `format`."""
    secrets: tuple[str, ...] = ()
    """Parts of the URL's path that may be a token: they look like one, or a variable has them."""

    @property
    def shown(self) -> str:
        """The URL, for a message."""
        return reduce(lambda text, secret: text.replace(secret, "***"), self.secrets, self.url)

    @property
    def all_secrets(self) -> tuple[str, ...]:
        """What must never be shown. Without a password, the user's name is a token."""
        return self.password or self.username, *self.secrets

    @property
    def host(self) -> str:
        return self.url.partition("://")[2].partition("/")[0]

    @property
    def is_folder(self) -> bool:
        return bool(self.url) and "://" not in self.url

    @property
    def is_flat(self) -> bool:
        """Whether it lists files, not packages."""
        return self.settings.get("format") == "flat"

    @property
    def address(self) -> str:
        """Equal for two spellings of one index."""
        return self.url.rstrip("/")


DEFAULT = Index("")
"""Stands for the public index, or for what the user has put in its place."""


class Route(Struct, frozen=True):
    """Says that the packages whose names match come from one index alone."""

    pattern: str
    index: Index
    marker: str = ""


class Declaration(Struct, frozen=True):
    """What one file of one tool, or its variables, says about indexes."""

    tool: Tool
    origin: str
    """The file or the variables, in words."""
    first: tuple[Index, ...] = ()
    """Searched in this order, before the default."""
    default: Index | None = None
    """Takes the place of the public index."""
    last: tuple[Index, ...] = ()
    """Searched after the default."""
    explicit: tuple[Index, ...] = ()
    """Never searched: they serve only the packages that are routed to them."""
    routes: tuple[Route, ...] = ()
    links: tuple[Index, ...] = ()
    """As `--find-links`."""
    closed: bool = False
    """The public index is off, even if there is no `default`."""
    no_index: bool = False
    """So are all others that this tool names."""
    is_aside: bool = False
    """Whether it is from a Pipfile, or from a requirements file that the environment may not install."""
    insecure_hosts: tuple[str, ...] = ()
    settings: dict[str, Any] = {}
    """uv's own, on how indexes are asked."""

    def __bool__(self) -> bool:
        return bool(self.indexes or self.links or self.no_index or self.insecure_hosts or self.settings)

    def without_credentials(self) -> object:
        """Its fields as plain values, for a digest that a new password does not change."""

        def plain(value: object) -> object:
            if isinstance(value, Index):
                return value.url, value.name, value.settings
            items = structs.astuple(value) if isinstance(value, Struct) else value
            return list(map(plain, items)) if isinstance(items, tuple) else items

        return plain(self)

    @property
    def searched(self) -> tuple[Index, ...]:
        return (*self.first, *filter(None, [self.default]), *self.last)

    @property
    def indexes(self) -> tuple[Index, ...]:
        return (*self.searched, *self.explicit)


def in_order(tool: Tool, origin: str, order: list[Index], public: int | None) -> Declaration:
    """From a list of indexes, in which the one at `public` stands for the public index. With none, the last does."""
    at = len(order) - 1 if public is None else public
    default = order[at] if order and order[at] is not DEFAULT else None
    return Declaration(tool, origin, first=tuple(order[:at]), default=default, last=tuple(order[at + 1 :]))


def parse_index(text: str, folder: Path, name: str = "", **settings: Any) -> Index:
    """From a URL, which may hold credentials, or from a path that starts at `folder`."""
    if text.startswith("file:"):
        text = unquote(re.sub(r"^file:(//(localhost)?)?", "", text)).removeprefix(
            "/" if sys.platform == "win32" else ""
        )
    if "://" not in text:
        return Index(os.path.normpath(folder / os.path.expanduser(text)), name, settings=settings)
    found = USERINFO.search(text)
    username, _, password = found[0].removesuffix("@").partition(":") if found else ("", "", "")
    url = without_credentials(text)
    parts = {part for part in re.split(r"[/?&=]", url)[3:] if len(part) >= _SHORTEST_TOKEN}
    secrets = tuple(sorted(part for part in parts if _LIKE_A_TOKEN.fullmatch(part) or part in os.environ.values()))
    return Index(url, name, unquote(username), unquote(password), settings, secrets)


def has_credentials(text: str) -> bool:
    """Whether a URL in it has a password, or a user's name that may be a token. `ssh://git@host` has neither."""
    return any(
        text[: found.start()].lower().endswith(("http://", "https://")) or re.match(r"[^/]*:(?!\d+/)", found[0])
        for found in USERINFO.finditer(text)
    )


def without_credentials(text: str) -> str:
    """The text with the user's name and password taken out of every URL in it. The URLs still work."""
    return USERINFO.sub("", text)


def is_true(text: object) -> bool:
    return str(text).lower() in ("1", "true", "yes", "on", "y", "t")


def config_home() -> Path:
    """Where the XDG convention has the user's settings, or Windows its roaming ones."""
    variable = "APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME"
    return Path(os.environ.get(variable) or os.path.expanduser("~/.config"))


def system_config_folders() -> list[Path]:
    if sys.platform == "win32":
        return [Path(os.environ.get("PROGRAMDATA", r"C:\ProgramData"))]
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep) if folder]
