"""Each way in which a stored pass can go stale, as a test and the one change that breaks it."""

import os
import sqlite3
import zipfile
from contextlib import closing
from typing import NamedTuple

from support.reuse import edit


class Case(NamedTuple):
    body: str
    files: dict
    change: object
    """A file with an old and a new text, or a function of the workspace."""
    reason: str
    """What `tiercel why` has to say."""


def module(name, text, old, new, check, reason=None):
    path = f"src/shop/{name}.py"
    body = f"from shop import {name} as m\n{check}"
    return Case(body, {path: text}, (path, old, new), reason or f"{path} changed in what runs on import")


def writes(name, text=""):
    return lambda workspace: workspace.write(name, text)


def removes(name):
    return lambda workspace: (workspace.root / name).unlink()


def relink(workspace):
    (workspace.root / "data/current").unlink()
    (workspace.root / "data/current").symlink_to("two.txt")


def database(value):
    def fill(workspace):
        with closing(sqlite3.connect(workspace.root / "data/attached.db")) as connection, connection:
            connection.executescript(f"drop table if exists t; create table t as select {value} as v")

    return fill


def archive(workspace):
    with zipfile.ZipFile(workspace.root / "data/lib.zip", "w") as file:
        file.writestr("zipped.py", "")


def same_size_and_time(workspace):
    path = workspace.root / "src/shop/timed.py"
    before = path.stat()
    edit(workspace, "src/shop/timed.py", "1", "2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


ONE = "def f():\n    return 1\n"
IN_CODE = {
    "constant": module("constant", "RATE = 1\n", "1", "2", "assert m.RATE == 1"),
    "kind_of_constant": module("typed", "RATE = 1\n", "1", "True", "assert type(m.RATE) is int"),
    "default": module("default", "def f(x=1):\n    pass\n", "1", "2", "assert m.f.__defaults__ == (1,)"),
    "decorator": module(
        "decorated",
        "class A:\n    @staticmethod\n    def f(x):\n        pass\n",
        "staticmethod",
        "property",
        "assert callable(m.A.f)",
    ),
    "class_attribute": module("attribute", "class A:\n    size = 1\n", "1", "2", "assert m.A.size == 1"),
    "argument": module(
        "argument", "def f(x):\n    pass\n", "x", "y", "import inspect\nassert str(inspect.signature(m.f)) == '(x)'"
    ),
    "generator": module(
        "generator", ONE, "return", "yield", "import inspect\nassert not inspect.isgeneratorfunction(m.f)"
    ),
    "docstring": module("reason", 'def f():\n    "One."\n', "One", "Two", "assert m.f.__doc__ == 'One.'"),
    "closure": module(
        "closed", "class A:\n    def f(self):\n        return 1\n", "1", "super()", "assert not m.A.f.__closure__"
    ),
    "syntax": module("broken", ONE, "return 1", "return (", "", "src/shop/broken.py does not compile"),
    "body": module("body", f"{ONE}TAIL = dir()[3:]\n", "1", "2", "assert m.f() == 1", "f in src/shop/body.py changed"),
    "one_line": module("terse", "def f(): return 1\n", "1", "2", "assert m.f() == 1", "f in src/shop/terse.py changed"),
    "source_read": module(
        "read", ONE, "1", "2", "import inspect\nassert '1' in inspect.getsource(m.f)", "src/shop/read.py changed"
    ),
    "code_read": module("coded", ONE, "1", "'x'", "assert 'x' not in m.f.__code__.co_consts", "looks at its code"),
    "first_line": module("placed", ONE, "def", "\ndef", "assert m.f.__code__.co_firstlineno == 1", "line numbers"),
    "own_line": module(
        "lined",
        "import sys\ndef f():\n    return sys._getframe().f_lineno\n",
        "def",
        "\ndef",
        "assert m.f() == 3",
        "line numbers",
    ),
    "in_a_hook": module(
        "hooked",
        ONE,
        "1",
        "2",
        "r = []\nsys.addaudithook(lambda e, _: e == 'x' and r.append(m.f()))\nsys.audit('x')\nassert r == [1]",
        "src/shop/hooked.py changed",
    ),
    "timestamps": Case(
        "from shop.timed import f\nassert f() == 1",
        {"src/shop/timed.py": ONE},
        same_size_and_time,
        "f in src/shop/timed.py",
    ),
    "in_a_child": Case(
        "subprocess.run([sys.executable, '-c', 'from shop.child import f; assert f() == 1'], check=True)",
        {"src/shop/child.py": ONE},
        ("src/shop/child.py", "1", "2"),
        "f in src/shop/child.py",
    ),
    "helper": Case(
        "import helper\nassert helper.f() == 1",
        {"src/helper.py": ONE},
        ("src/helper.py", "1", "2"),
        "src/helper.py changed",
    ),
    "deleted": Case(
        "import shop.doomed", {"src/shop/doomed.py": ""}, removes("src/shop/doomed.py"), "src/shop/doomed.py is gone"
    ),
    "shadowed": Case(
        "import colorsys\nassert colorsys.ONE_THIRD", {}, writes("src/colorsys.py"), "src/colorsys.py appeared"
    ),
    "by_a_package": Case(
        "from shop.twin import f", {"src/shop/twin.py": ONE}, writes("src/shop/twin/__init__.py"), "src/shop/twin"
    ),
    "optional": Case(
        "import importlib.util\nassert not importlib.util.find_spec('shop.extra')",
        {},
        writes("src/shop/extra.py"),
        "src/shop/extra.py appeared",
    ),
}
_MEMO = module(
    "memo", f"import functools\n@functools.cache\n{ONE}", "1", "2", "assert m.f() == 1", "f in src/shop/memo"
)
IN_CODE |= {"memoizes": _MEMO, "finds_it_memoized": _MEMO._replace(change=lambda _: None)}

IN_FILES = {
    "sql": Case(
        "assert open('data/q.sql').read() == '1'", {"data/q.sql": "1"}, ("data/q.sql", "1", "2"), "data/q.sql changed"
    ),
    "ignored": Case(
        "assert Path('build/a.json').read_text() == '1'",
        {"build/a.json": "1"},
        ("build/a.json", "1", "2"),
        "build/a.json changed",
    ),
    "resource": Case(
        "import pkgutil\nassert pkgutil.get_data('shop', 'page.html') == b'1'",
        {"src/shop/page.html": "1"},
        ("src/shop/page.html", "1", "2"),
        "page.html changed",
    ),
    "by_descriptor": Case(
        "d = os.open('data', os.O_RDONLY)\nassert os.read(os.open('fd.txt', os.O_RDONLY, dir_fd=d), 9) == b'1'",
        {"data/fd.txt": "1"},
        ("data/fd.txt", "1", "2"),
        "data/fd.txt changed",
    ),
    "after_chdir": Case(
        "os.chdir('data')\nassert open('../data/cd.txt').read() == '1'",
        {"data/cd.txt": "1"},
        ("data/cd.txt", "1", "2"),
        "data/cd.txt changed",
    ),
    "link_in_temp": Case(
        "link = Path(os.environ['TMPDIR'], 'l')\nlink.symlink_to(Path('data').absolute())\n"
        "assert (link / 't.txt').read_text() == '1'",
        {"data/t.txt": "1"},
        ("data/t.txt", "1", "2"),
        "data/t.txt changed",
    ),
    "relinked": Case(
        "assert open('data/current').read() == '1'",
        {"data/one.txt": "1", "data/two.txt": "2"},
        relink,
        "data/current changed",
    ),
    "listed": Case("assert os.listdir('cases') == ['a']", {"cases/a": ""}, writes("cases/b"), "cases/b appeared"),
    "globbed": Case(
        "assert len(list(Path('deep').rglob('*.csv'))) == 1",
        {"deep/x/a.csv": ""},
        writes("deep/x/b.csv"),
        "deep/x/b.csv appeared",
    ),
    "entry_size": Case(
        "assert [e.stat().st_size for e in os.scandir('sized')] == [1]",
        {"sized/a": "1"},
        ("sized/a", "1", "22"),
        "sized/a changed",
    ),
    "probed": Case("assert not os.path.exists('data/flag')", {}, writes("data/flag"), "data/flag appeared"),
    "cannot_write": Case(
        "with pytest.raises(OSError):\n    open('far/away/out.txt', 'w')",
        {"far/a": ""},
        writes("far/away/a"),
        "far/away appeared",
    ),
    "not_found": Case(
        "with pytest.raises(OSError):\n    open('data/local.ini')",
        {},
        writes("data/local.ini"),
        "data/local.ini appeared",
    ),
    "size": Case(
        "assert Path('data/s.txt').stat().st_size == 1",
        {"data/s.txt": "1"},
        ("data/s.txt", "1", "22"),
        "data/s.txt changed",
    ),
    "script": Case(
        "subprocess.run([sys.executable, 'tool.py'], check=True)",
        {"tool.py": "exit(0)"},
        ("tool.py", "0", "1"),
        "tool.py changed",
    ),
    "childs_file": Case(
        "subprocess.run([sys.executable, '-c', 'exit(int(open(\"data/c\").read()))'], check=True)",
        {"data/c": "0"},
        ("data/c", "0", "1"),
        "data/c changed",
    ),
    "childs_link": Case(
        "link = Path(os.environ['TMPDIR'], 'c')\nlink.symlink_to(Path('data/l.txt').absolute())\n"
        "subprocess.run([sys.executable, '-c', f'exit(int(open({str(link)!r}).read()))'], check=True)",
        {"data/l.txt": "0"},
        ("data/l.txt", "0", "1"),
        "data/l.txt changed",
    ),
    "inner_pytest": Case(
        "assert pytest.main(['--collect-only', '-qq', 'examples']) == pytest.ExitCode.NO_TESTS_COLLECTED",
        {"examples/a.txt": ""},
        writes("examples/test_example.py", "def test_it():\n    pass\n"),
        "examples/test_example.py appeared",
    ),
    "not_installed": Case(
        "import importlib.util\nsys.path.append('our-packages/lib')\nassert not importlib.util.find_spec('ours')",
        {"our-packages/lib/other.py": ""},
        writes("our-packages/lib/ours.py"),
        "our-packages/lib/ours.py appeared",
    ),
    "archive": Case(
        "import importlib.util\nsys.path.append('data/lib.zip')\nassert not importlib.util.find_spec('zipped')",
        {},
        archive,
        "data/lib.zip appeared",
    ),
    "copied_mode": Case(
        "import shutil\nassert not os.access(shutil.copy('data/run.sh', os.environ['TMPDIR']), os.X_OK)",
        {"data/run.sh": ""},
        lambda workspace: (workspace.root / "data/run.sh").chmod(0o755),
        "data/run.sh changed",
    ),
    "legacy_size": Case(
        "import py\nassert py.path.local('data/p.txt').size() == 1",
        {"data/p.txt": "1"},
        ("data/p.txt", "1", "22"),
        "data/p.txt changed",
    ),
    "named_after_a_walk": Case(
        "list(os.environ)\nassert os.environ['CI_SHOP'] == 'first'", {}, lambda _: None, "the variable CI_SHOP changed"
    ),
    "variable": Case("assert os.environ['SHOP_MODE'] == 'first'", {}, lambda _: None, "the variable SHOP_MODE changed"),
    "unset_variable": Case("assert not os.getenv('SHOP_NEW')", {}, lambda _: None, "the variable SHOP_NEW was set"),
    "walked": Case(
        "assert not any(name.endswith('_NEW') for name in dict(os.environ))", {}, lambda _: None, "the variable "
    ),
    "setting_from_a_walk": Case(
        "assert {name.lower(): value for name, value in os.environ.items()}['github_client_id'] == 'first'",
        {},
        lambda _: None,
        "the variable GITHUB_CLIENT_ID changed",
    ),
    "absent_python": Case(
        "with pytest.raises(FileNotFoundError):\n    subprocess.run(['data/python3.99'])",
        {},
        writes("data/python3.99"),
        "data/python3.99 appeared",
    ),
    "native": Case(
        "import sqlite3\nc = sqlite3.connect(':memory:')\nc.execute(\"attach 'data/attached.db' as a\")\n"
        "assert c.execute('select v from t').fetchone() == (1,)",
        {},
        database(2),
        "native code (sqlite3) may read it",
    ),
}
