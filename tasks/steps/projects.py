"""A small project for each real tool: its command, and the versions that each of its files can take."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tasks.benchmark.commands import run, tool

REQUIREMENTS = ("grpcio-tools==1.86.1", "hatchling==1.33.0", "setuptools==84.2.1")
PACKAGES = ("rollup@5.2.1", "turbo@2.11.19")
UNRELATED = "notes/plans.txt"
_FILLERS = 30

Versions = Sequence[str | None]
"""The first is the one that a project starts with. None is an absent file, and each `<n>` becomes a new number."""


class Project(NamedTuple):
    name: str
    command: list[str]
    outputs: list[str]
    files: Mapping[str, Versions]

    def create(self, root: Path, *, cache: bool = True) -> None:
        shutil.rmtree(root, ignore_errors=True)
        put(root / UNRELATED, "Nothing reads this.\n")
        for name, versions in self.files.items():
            self.write(root, name, versions[0], 100, cache=cache)
        run(["git", "init", "--quiet", "--template="], root)

    def write(self, root: Path, name: str, version: str | None, number: int, *, cache: bool = True) -> None:
        text = version and version.replace("<n>", str(number))
        if name == "pyproject.toml":
            keys = {"command": self.command, "outputs": self.outputs, "cache": cache}
            text = f"{text}\n[tool.tiercel.tasks.step]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
        put(root / name, text)


def put(path: Path, text: str | None) -> None:
    """A file that keeps its size keeps its time too, which is the hardest edit to notice."""
    before = path.stat() if path.exists() else None
    if text is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if before and before.st_size == path.stat().st_size:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def install_tools(work: Path) -> dict[str, str]:
    """Returns the variables under which commands find them. uv gets its own cache, with the backends in it."""
    python, node = work / "tools/python", work / "tools/node"
    variables = {"UV_CACHE_DIR": str(work / "tools/uv")}
    node.mkdir(parents=True, exist_ok=True)
    run([tool("uv"), "venv", "--clear", "--no-project", "--python", sys.executable, python], work)
    run([tool("uv"), "pip", "install", "--compile-bytecode", "--python", python, *REQUIREMENTS], work, variables)
    run(["npm", "install", "--no-fund", "--no-audit", "--prefix", node, *PACKAGES], work)
    folders = (python / "bin", node / "node_modules/.bin", Path(tool("uv")).parent, os.environ["PATH"])
    return variables | {"PATH": os.pathsep.join(map(str, folders))}


def _fillers(name: str, text: str) -> dict[str, Versions]:
    """Files that only give the tool a real amount of work."""
    return {name.replace("#", str(index)): [text.replace("#n", str(index))] for index in range(_FILLERS)}


def _each(text: str) -> str:
    return "".join(text.replace("#", str(index)) for index in range(_FILLERS))


def _proto(*lines: str) -> str:
    return "\n".join(['syntax = "proto3";', *lines, ""])


_MONEY, _ORDER = "message Money { int64 cents = <n>; }", "message Order { Money total = <n>; }"
_PARTS = _each('import "part_#.proto";')
PROTOC = Project(
    "protoc",
    ["python", "-m", "grpc_tools.protoc", "-Ilocal", "-Ischema", "@flags", "--python_out=gen", "schema/shop.proto"],
    ["gen/"],
    {
        "pyproject.toml": [""],
        "flags": ["--error_format=gcc\n", "--pyi_out=gen\n", "--fatal_warnings\n", None],
        "schema/shop.proto": [
            _proto('import "money.proto";', _PARTS, _ORDER),
            _proto('import "money.proto";', 'import "google/protobuf/any.proto";', _ORDER),
            _proto('import "money.proto";', 'import "extra.proto";', _ORDER, "message Box { Extra extra = 1; }"),
            _proto(_ORDER),
        ],
        "schema/money.proto": [_proto(_MONEY), _proto("package other;", _MONEY), _proto("message {"), None],
        "schema/extra.proto": [None, _proto("message Extra { int32 a = <n>; }")],
        "local/money.proto": [None, _proto("enum Money { NONE = 0; SOME = <n>; }"), _proto("// <n>")],
        "local/README": ["What is here hides what is in schema/.\n"],
        **_fillers("schema/part_#.proto", _proto("message Part#n { string name = 1; repeated int32 sizes = 2; }")),
    },
)

_TOTAL = "def total(cents: int) -> int:\n    return cents + <n>\n"
_MODULES = _fillers(
    "src/shop/part_#.py", "import json\n\n\ndef show_#n(cents: int) -> str:\n    return json.dumps(cents)\n"
)
RUFF = Project(
    "ruff",
    ["ruff", "check", "."],
    [],
    {
        "pyproject.toml": ["", '[tool.ruff]\nexclude = ["legacy"]\n', '[tool.ruff]\nextend = "shared.toml"\n'],
        "shared.toml": ["line-length = <n>\n", 'lint.select = ["D"]\n', None],
        "src/ruff.toml": [None, 'lint.ignore = ["F401"]\n', 'lint.select = ["E501"]\nline-length = 20\n'],
        ".gitignore": [None, "legacy/\n", "new.py\n"],
        "src/shop/__init__.py": [_TOTAL, "import os\n", "value = 1\n", "def (\n"],
        "src/shop/new.py": [None, "value = <n>\n", "value = abc\n"],
        "legacy/old.py": [None, "value = <n>\n", "import sys\n"],
        **_MODULES,
    },
)

_CALLER = "from shop import total\n\nprice: int = total(<n>)\n"
MYPY = Project(
    "mypy",
    ["mypy", "src"],
    [],
    {
        "pyproject.toml": ["", "[tool.mypy]\nstrict = true\n", '[tool.mypy]\nmypy_path = "stubs"\n'],
        "mypy.ini": [None, "[mypy]\nignore_missing_imports = True\n", "[mypy]\ndisallow_untyped_defs = True\n"],
        "src/shop/__init__.py": [_TOTAL, _TOTAL.replace("int", "str"), "def total(cents):\n    return cents\n"],
        "src/shop/__init__.pyi": [None, "def total(cents: int) -> int: ...\n", "def total(cents: int) -> str: ...\n"],
        "src/shop/till.py": [_CALLER, _CALLER.replace("int", "str"), "import bank\n\nrate: int = bank.RATE\n", None],
        "stubs/bank.pyi": [None, "RATE: int\n", "RATE: str\n"],
        "src/bank.py": [None, "RATE = <n>\n", "RATE = '1'\n"],
        **_MODULES,
    },
)

_ROLLUP = "export default {input: 'src/main.js', output: {dir: 'bundle', format: 'es'}};\n"
_MAIN = "import {rate} from './rate';\nconsole.log(rate, <n>);\n"
ROLLUP = Project(
    "rollup",
    ["rollup", "--config", "--silent"],
    ["bundle"],
    {
        "pyproject.toml": [""],
        "rollup.config.mjs": [
            _ROLLUP,
            _ROLLUP.replace("'es'", "'cjs', sourcemap: true"),
            "import banner from './banner.mjs';\n" + _ROLLUP.replace("'es'", "'es', banner"),
        ],
        "banner.mjs": ["export default '// <n>';\n", None],
        "src/main.js": [_MAIN + _each("import './part_#.js';\n"), _MAIN + "import('./late.js');\n", "import {\n"],
        "src/rate.js": ["export const rate = <n>;\n", "export const cost = <n>;\n", None],
        "src/rate.mjs": [None, "export const rate = 'first <n>';\n"],
        "src/late.js": ["console.log(<n>);\n", None],
        **_fillers(
            "src/part_#.js", "export const part = (list) => list.map((n) => n + #n);\nconsole.log(part([1]));\n"
        ),
    },
)

_C = '#include <stdio.h>\n#include "rate.h"\nint main(void) { return printf("%d", RATE + <n>); }\n'
_OPTIONAL = '#if __has_include("extra.h")\n#include "extra.h"\n#endif\n'
CC = Project(
    "cc",
    ["sh", "-c", "cc @flags -Ilocal -Iinclude src/*.c -o shop"],
    ["shop"],
    {
        "pyproject.toml": [""],
        "flags": ["-O2\n", "-O0\n", "-O2 -DRATE=<n> -Werror\n"],
        "src/main.c": [_OPTIONAL + _C, _C, "int main(void) { return }\n"],
        "src/new.c": [None, "int added = <n>;\n", "int main(void) { return 0; }\n"],
        "include/rate.h": ["#define RATE <n>\n", '#include "base.h"\n#define RATE BASE\n', None],
        "include/base.h": ["#define BASE <n>\n", None],
        "include/extra.h": [None, "int extra = <n>;\n"],
        "local/rate.h": [None, "#define RATE (-<n>)\n"],
        "src/rate.h": [None, "#define RATE (2 * <n>)\n"],
        **_fillers("src/part_#.c", "#include <string.h>\nint part_#n(const char *text) { return strlen(text); }\n"),
    },
)

_PACKAGE = f"""\
[project]
name = "shop"
version = "1.<n>"
readme = "README.md"

[build-system]
requires = ["{REQUIREMENTS[1]}"]
build-backend = "hatchling.build"
"""
_DYNAMIC = _PACKAGE.replace('version = "1.<n>"', 'dynamic = ["version"]')
HATCHLING = Project(
    "uv-hatchling",
    ["uv", "build", "--offline", "--wheel", "--out-dir", "wheels"],
    ["wheels"],
    {
        "pyproject.toml": [_PACKAGE, f'{_DYNAMIC}\n[tool.hatch.version]\npath = "src/shop/about.py"\n'],
        "hatch.toml": [None, '[build]\nexclude = ["*.csv"]\n', "[build\n"],
        "README.md": ["# Shop <n>\n", None],
        "LICENSE": [None, "Terms <n>\n"],
        ".gitignore": [None, "new.py\n"],
        "src/shop/__init__.py": [_TOTAL, "", None],
        "src/shop/about.py": ['__version__ = "2.<n>"\n', None],
        "src/shop/new.py": [None, "value = <n>\n"],
        "src/shop/data/rates.csv": [None, "<n>\n"],
        **_MODULES,
    },
)

_BY_SETUPTOOLS = _PACKAGE.replace(REQUIREMENTS[1], REQUIREMENTS[2]).replace("hatchling.build", "setuptools.build_meta")
SETUPTOOLS = Project(
    "uv-setuptools",
    ["env", "SOURCE_DATE_EPOCH=1700000000", *HATCHLING.command],  # or the wheel would hold its files' times
    ["wheels"],
    {
        **{name: versions for name, versions in HATCHLING.files.items() if name not in ("hatch.toml", ".gitignore")},
        "pyproject.toml": [_BY_SETUPTOOLS, f'{_BY_SETUPTOOLS}\n[tool.setuptools.package-data]\n"*" = ["*.csv"]\n'],
        "setup.cfg": [None, "[bdist_wheel]\npython_tag = py311\n", "[bdist_wheel\n"],
    },
)

PROJECTS = {project.name: project for project in (PROTOC, RUFF, MYPY, ROLLUP, CC, HATCHLING, SETUPTOOLS)}
