"""What the observer reports of real tools is what strace shows of the very same run."""

import json
import os
import shutil

import pytest

from support.extras import needs
from support.strace import files_in, traced
from support.syscalls.watched import on_linux
from support.workspace import environment
from tiercel.agent.syscalls import wrapped

pytestmark = [on_linux, pytest.mark.slow]

FILES = {
    "pyproject.toml": """
        [project]
        name = "shop"
        version = "1"

        [build-system]
        requires = ["uv_build"]
        build-backend = "uv_build"
        """,
    "src/shop/__init__.py": "from shop.prices import TAX as TAX\n",
    "src/shop/prices.py": "TAX: int = 19\n",
    "schema/shop.proto": 'syntax = "proto3"; import "money.proto"; message Order { Money total = 1; }',
    "schema/money.proto": 'syntax = "proto3"; message Money { int64 cents = 1; }',
    "web/main.js": 'import { tax } from "./parts/tax.js"; console.log(tax);',
    "web/parts/tax.js": "export const tax = 19;",
    "native/main.c": '#include <stdio.h>\n#include "../include/tax.h"\nint main(void) { printf("%d", TAX); }',
    "include/tax.h": "#define TAX 19",
    "unrelated.txt": "",
}
TOOLS = {
    "python-grpc-tools-protoc -Ischema --python_out=. schema/shop.proto": "schema/money.proto",
    "ruff check src": "src/shop/prices.py",
    "mypy src": "src/shop/prices.py",
    "esbuild web/main.js --bundle --outfile=out/bundle.js": "web/parts/tax.js",
    "rollup web/main.js --file out/bundle.js": "web/parts/tax.js",
    "cc native/main.c -o main": "include/tax.h",
    "uv build --offline --out-dir out": "src/shop/prices.py",
}
"""With a file that it reads, although its command does not name it."""


@pytest.mark.parametrize("line", TOOLS, ids=lambda line: line.split()[0])
def test_the_observed_files_are_those_that_strace_shows(empty, tmp_path, line):
    command, env, report = line.split(), environment(UV_CACHE_DIR=str(tmp_path / "uv")), tmp_path / "report.json"
    needs(command[0], shutil.which(command[0], path=env["PATH"]))
    for name, text in FILES.items():
        empty.write(name, text)

    shown = traced(wrapped(command, report), empty.root, env, is_wrapper=True)

    accesses = json.loads(report.read_text())
    seen = files_in(accesses)
    assert (accesses["incomplete"], accesses["connections"]) == ("", [])
    assert str(empty.root / TOOLS[line]) in seen.read
    assert str(empty.root / "unrelated.txt") not in seen.read
    assert seen.written == shown.written
    assert seen.read - seen.written == shown.read - shown.written
    assert seen.listed == shown.listed
    assert seen.run >= shown.run
    assert seen.named >= shown.named
    # Only the observer tells what the kernel passes through, or opens by itself.
    interpreters = seen.run - shown.run
    assert all(os.path.basename(path).startswith(("ld-", "python", "env", "sh")) for path in interpreters)
    beyond = seen.named - shown.named - interpreters
    assert {path for path in beyond if not (os.path.islink(path) or os.path.isdir(path))} <= {"/run/nscd/socket"}
