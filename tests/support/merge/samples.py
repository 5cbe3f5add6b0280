"""Sources that use the constructs, encodings and names on which a report could go wrong."""

CONSTRUCTS = r'''
"""A docstring
of two lines, with <b>markup</b> & 100% of 'both' "quotes"."""
import contextlib, functools
from typing import TYPE_CHECKING, overload

if TYPE_CHECKING:
    import never

TABLE = {
    "café": 0x1F + 1_000.5e-3j,  # ünïcode
    "raw": rb'\d"' b"\\",
    "long": "one \
two",
}
total = 1 + \
    2


def branches(a, b):
    if (
        a
        and b
    ):
        return f"{a!r:>{b}} {{literal}} %s"
    for item in range(a):
        if item == 7:
            break
    else:
        a -= 1
    while a > 100:
        a //= 2
    if a:
        print(end="")


def always_raises(a):
    if 1 / a:
        return 1
    return 2


def withs(flag):
    with contextlib.nullcontext():
        with contextlib.nullcontext() as one, contextlib.nullcontext():
            if flag:
                flag = one
    for _ in range(2):
        with (
            contextlib.nullcontext(),
            contextlib.nullcontext(),
        ):
            if flag is None:
                continue
    with contextlib.suppress(KeyError):
        if not flag:
            {}[1]


def matching(match):
    match match:
        case [1, *_]:
            return "list"
        case {"type": type}:
            return type
        case _:  # pragma: no cover
            return ...


@functools.cache
def outer(n):
    def inner():
        class Local:
            def method(self):
                if n:
                    return [x for x in range(n) if x]
        return Local
    if n:  # pragma: no branch
        return inner()().method()


class Shape:
    sides = (lambda: 3)()

    class Inner:
        def _hidden(self): return 1

    @property
    def area(self):
        try:
            return 1 / 0
        except ZeroDivisionError:
            return 0
        finally:
            self.done = True

    @area.setter
    def area(self, value):
        raise NotImplementedError

    @overload
    def twice(self, x: int) -> int: ...
    def twice(self, x):
        return x * 2

    async def wait(self):
        async with self as other:
            async for item in other:
                yield item


if total:
    total += 1
def skipped(): return (  # pragma: no cover
    1)
'''

SOURCES = {
    "src/constructs.py": CONSTRUCTS,
    "src/whole.py": "def f(x):\n    if x:\n        return 1\n    return 0\n",
    "src/pkg/__init__.py": b"",
    "src/pkg/comment.py": b"# only this",
    "src/stub.py": "class Stub:\n    def loads(\n        self,\n    ) -> int: ...\n",
    "src/name-space/never 10.py": "def f():\n    return 1\n",
    "src/name-space/never 9.py": "class Empty:\n    pass\n",
    "src/naïve/<script>'.py": "x = '</script>'\n",
    "src/bom.py": b"\xef\xbb\xbfx = 1\r\nif x:\r\n    y = 2\r\n",
    "src/latin.py": b"# coding: latin-1\nx = '\xe9'\n\x0c\nif x:\n\ty = '\t'\t# tabs\nz = '\x85'",
}

SCRIPT = """
import constructs as c, bom, latin, pkg, whole
c.branches(1, 2); c.branches(3, 0); c.withs(True); c.matching([1]); c.outer(2); c.Shape().area
whole.f(0); whole.f(1)
try:
    c.always_raises(0)
except ZeroDivisionError:
    pass
"""

PLUGIN = """
import glob, os, coverage

class Templates(coverage.CoveragePlugin):
    def file_tracer(self, filename):
        return Tracer(filename) if filename.endswith(".tpl") else None
    def file_reporter(self, filename):
        return Reporter(filename)
    def find_executable_files(self, folder):
        return glob.glob(os.path.join(folder, "*.tpl"))

class Tracer(coverage.FileTracer):
    def __init__(self, filename):
        self.filename = filename
    def source_filename(self):
        return self.filename

class Reporter(coverage.FileReporter):
    def lines(self):
        return {1, 2, 3}
    def translate_lines(self, lines):
        return {line + 1 for line in lines}

def coverage_init(registry, options):
    print("plugins may print")
    registry.add_file_tracer(Templates())
"""
