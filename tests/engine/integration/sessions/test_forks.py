"""A test file that runs in a fork cannot tell."""

import pytest

from support.sessions import plain

AT_IMPORT = {
    "a fork hook": (
        "import os\nforks = []\nos.register_at_fork(after_in_child=lambda: forks.append(1))",
        "assert not heavy.forks\nif not os.fork(): os._exit(len(heavy.forks))\nassert os.wait()[1]",
    ),
    "the process id": ("import os\nPID = os.getpid()", "assert heavy.PID == os.getpid()"),
    "the collector": (
        "import weakref\nclass Node: pass\nnode = Node(); node.me = node; ref = weakref.ref(node)",
        "import gc; del heavy.node; gc.collect()\nassert heavy.ref() is None\n"
        "assert any(each is heavy.Node for each in gc.get_objects())",
    ),
    "a stream": (
        "import sys\nSTREAM = sys.stderr",
        "assert heavy.STREAM is sys.stderr",
    ),
    "a draw": ("import random\nrandom.random()", "import random; os.mkdir(f'drawn-{random.random()}')"),
    "a generator": ("import random\nOWN = random.Random()", "os.mkdir(f'drawn-{heavy.OWN.random()}')"),
    "a restored state": (
        "import random\nstate = random.getstate(); random.seed(1); random.setstate(state)",
        "import random; os.mkdir(f'drawn-{random.random()}')",
    ),
    "a random prefix": (
        "import itertools, uuid\nKEYS = itertools.count(uuid.uuid4().int)",
        "os.mkdir(f'drawn-{next(heavy.KEYS)}')",
    ),
}


@pytest.mark.parametrize(
    "what", [pytest.param(name, marks=() if name == "the collector" else pytest.mark.slow) for name in AT_IMPORT]
)
def test_what_a_shared_import_leaves_behaves_as_in_a_new_process(workspace, what):
    module, body = AT_IMPORT[what]
    workspace.write("src/shop/heavy.py", module)
    for _ in range(3):
        lines = "".join(f"    {line}\n" for line in body.splitlines())
        workspace.add_file("shop:unit", f"from shop import heavy\ndef test_it():\n{lines}")

    assert workspace.tiercel("test").last_line == "3 passed, 0 failed, 0 skipped"


@pytest.mark.slow
@pytest.mark.parametrize(
    "first", ["from shop import orders", "from helpers import first", "from shop.lazy import Order"]
)
def test_imports_happen_in_the_order_of_the_file(workspace, first):
    workspace.write("src/shop/orders.py", "from shop import users\nclass Order: pass")
    workspace.write("src/shop/users.py", "class User: pass\nfrom shop.orders import Order")
    workspace.write(
        "src/shop/lazy.py", "def __getattr__(name):\n    assert name == '__path__' or __import__('shop.orders')"
    )
    workspace.write("tests/shop/unit/helpers/__init__.py")
    workspace.write("tests/shop/unit/helpers/first.py", "import shop.orders")
    for _ in range(3):
        workspace.add_file("shop:unit", f"{first}\nfrom shop.users import User\ndef test_it(): pass")

    run = workspace.tiercel("test")

    assert plain(workspace) and run.last_line == "0 passed, 3 failed, 0 skipped"


@pytest.mark.slow
def test_a_write_that_fails_does_not_stop_the_fork(workspace):
    workspace.write("tests/conftest.py", "try:\n    open('absent/file', 'w')\nexcept OSError:\n    pass")
    for _ in range(2):
        workspace.add_test("shop:unit", "pass")

    run = workspace.tiercel("test", "--diagnose")

    assert run.exit_code == 0 and "Not forked" not in run.stdout


@pytest.mark.slow
def test_nor_does_bytecode_that_is_kept_out_of_the_tree(workspace):
    workspace.write("tests/conftest.py", "import shop")
    for _ in range(2):
        workspace.add_test("shop:unit", "pass")

    run = workspace.tiercel("test", "--diagnose", env={"PYTHONDONTWRITEBYTECODE": "1"})

    assert run.exit_code == 0 and "Not forked" not in run.stdout


@pytest.mark.slow
@pytest.mark.recent
def test_garbage_that_was_made_before_the_fork_still_fails_the_session(workspace):
    workspace.table('[tool.pytest.ini_options]\nfilterwarnings = ["error"]')
    workspace.write(
        "src/shop/heavy.py", "class Leak:\n    def __del__(self): raise OSError\nleak = Leak(); leak.me = leak"
    )
    for body in ("pass", "pass", "del heavy.leak"):
        workspace.add_file("shop:unit", f"from shop import heavy\ndef test_it(): {body}")

    assert plain(workspace) and workspace.tiercel("test").exit_code == 1
