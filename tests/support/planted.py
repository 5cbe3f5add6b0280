"""Test suites with dependences planted in them, at places that a seed chooses."""

import random
import socket

PRELUDE = "import fcntl, os, socket, sqlite3, subprocess, tempfile, time\nimport shop\n"
CONFTEST = """
    import pytest, sqlite3

    @pytest.fixture(scope="session")
    def base(tmp_path_factory):
        return sqlite3.connect(tmp_path_factory.mktemp("base") / "db")
"""
KINDS = {
    "order": ["def test_it(): shop.{name} = 1", "def test_it(): assert shop.{name}"],
    "pollution": ["def test_it(): shop.{name} = 1", "def test_it(): assert not hasattr(shop, '{name}')"],
    "later import": ["def test_it(): assert shop.{name}", "shop.{name} = 1\ndef test_it(): pass"],
    "two causes": [
        "def test_it(): shop.{name} = 1",
        "def test_it(): shop.{name}_2 = 1",
        "def test_it(): assert shop.{name} and shop.{name}_2",
    ],
    "port": ["def test_it():\n    with socket.socket() as server: server.bind(('127.0.0.1', {port}))"] * 2,
    "lock file": ["def test_it():\n    open('{name}', 'x').close()\n    os.remove('{name}')"] * 2,
    "folder": ["def test_it():\n    os.mkdir('{name}')\n    os.rmdir('{name}')"] * 2,
    "leftover": [
        "def test_it():\n    if not os.path.exists('{name}'): open('{name}', 'w').close()",
        "def test_it(): open('{name}').close()",
    ],
    "database": [
        "def test_it():\n    base = sqlite3.connect('{name}.db')\n"
        "    base.executescript('drop table if exists t; create table t (n)')\n    base.close()"
    ]
    * 2,
    "no tests": ["shop.{name} = 1", "def test_it(): assert shop.{name}"],
    "made folder": [
        "def test_it(): os.makedirs('{name}', exist_ok=True)",
        "def test_it(): open('{name}/a', 'w').close()",
    ],
    "listing": [
        "def test_it(): tempfile.TemporaryDirectory(dir='kept').cleanup()",
        "def test_it(): os.listdir('kept')",
    ],
    "lock": ["def test_it():\n    with open('kept/lock') as file: fcntl.flock(file, fcntl.LOCK_EX)"] * 2,
    "fixture": [
        "def test_it(base): base.execute('create table t (n)')",
        "def test_it(base): base.execute('select * from t')",
    ],
    "shell": ["def test_it():\n    os.system('echo $$ > {name}')\n    assert open('{name}').read()"] * 2,
}
INNOCENT = [
    "def test_it(): assert shop.checkout()",
    "def test_it(): assert not shop.checkout()",
    "def test_it(base): base.execute('select 1')",
    "def test_it():\n    subprocess.run('true')\n    open('{name}', 'w').close()\n    os.remove('{name}')",
    "def test_it(tmp_path): (tmp_path / 'same').write_text('')",
    "def test_it():\n    with socket.socket() as server: server.bind(('127.0.0.1', 0))",
    "def test_it():\n    os.makedirs('out', exist_ok=True)\n    open('out/{name}', 'w').close()",
    "import pytest\n@pytest.mark.parametrize('now', [time.time_ns()])\ndef test_it(now): pass",
]


def plant(workspace, seed, kinds):
    """Writes a suite with each of these dependences once, among independent files. Returns the groups that it needs."""
    chance = random.Random(seed)
    workspace.write("tests/conftest.py", CONFTEST)
    workspace.write("kept/lock")
    chains = [KINDS[kind] for kind in kinds] + [[text] for text in INNOCENT + INNOCENT[2:]]
    places = chance.sample(range(100), sum(map(len, chains)))
    groups = []
    for number, chain in enumerate(chains):
        names = [f"test_{place:02}.py" for place in sorted(places.pop() for _ in chain)]
        port = _free_port()
        for name, text in zip(names, chain, strict=True):
            workspace.write(f"tests/shop/unit/{name}", PRELUDE + text.format(name=f"shared_{number}", port=port))
        groups += [[f"tests/shop/unit/{name}" for name in names]] if len(names) > 1 else []
    return sorted(groups)


def _free_port():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        return server.getsockname()[1]
