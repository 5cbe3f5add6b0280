"""Counts the agent's lines that run inside the tests' workspaces, when Tiercel measures these tests.

The run around the tests cannot reach those processes: they have other virtualenvs, and belong to an inner run.
So the inner Tiercel is given a `boot.py` that first starts a second native tracer, from a copy of the agent.
That tracer measures only the real agent, and sets no trace function, so the inner run behaves as it would without.
"""

import json
import os
import shutil
import sys
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest

from tiercel import agent
from tiercel.agent.children import read_config
from tiercel.agent.record import VARIABLE, Record
from tiercel.agent.tracer.base import write_file
from tiercel.agent.tracer.data import Reader

HERE = Path(__file__).parent
AGENT = Path(agent.__file__).resolve().parent


@pytest.fixture(scope="session", autouse=True)
def agent_coverage(tmp_path_factory):
    inbox = os.environ.get(VARIABLE)
    config = read_config(inbox) if inbox else None
    if not (config and config["tracer"]):
        yield
        return
    with measuring(tmp_path_factory.mktemp("agent-coverage")) as arcs:
        yield
    if arcs:
        _add_to_record(inbox, config["run"], arcs)


@contextmanager
def measuring(folder):
    """Measures the agent in the Tiercel that is started meanwhile. Afterwards, what it yields has each file's arcs."""
    shutil.copytree(AGENT, folder / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(HERE / "measuring.py", folder / "copy")
    for name in ("data", "path", "__pycache__"):
        (folder / name).mkdir()
    shutil.copy(HERE / "boot.py", folder)
    shutil.copy(HERE / "sitecustomize.py", folder / "path")
    (folder / "settings.json").write_text(json.dumps({"agent": str(AGENT), "python": sys.hexversion}))
    arcs = {}
    with pytest.MonkeyPatch.context() as patch:
        boot = str(folder / "boot.py")
        patch.setattr(agent, "STARTUP_LINE", agent.STARTUP_LINE.replace(ascii(agent.BOOT), ascii(boot)))
        patch.setattr(agent, "BOOT", boot)
        patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder / "path")])))
        yield arcs
    reader = Reader()
    for path in folder.glob("data/*.data"):
        reader.add(str(path))
    arcs.update(reader.arcs())


def _add_to_record(inbox, run, arcs):
    """As if one more process of this pytest session had saved them."""
    name = f"{os.getpid()}-agent"
    path = Path(inbox, f"{name}-all.data")
    write_file(str(path), "arcs", (arcs, {}))
    record, checksum = Record(inbox), zlib.crc32(path.read_bytes())
    record.write({"event": "process", "name": name, "pid": os.getpid(), "command": "the agent in the workspaces"})
    record.write({"event": "data", "name": name, "run": run, "file": path.name, "checksum": checksum, "doubt": None})
