"""The examples of the pages on services and the sweep, and what tests of them need."""

import os
import re
import shutil
from pathlib import Path

from support.extras import needs
from support.workspace import REPOSITORY

HERE = Path(__file__).parent
COUNTER = """
[tool.tiercel.services.counter]
command = ["python", "counter.py", "{port}"]
ready = "{port}"
reset = ["python", "-c", "import ask; ask.ask('reset')"]
env = { COUNTER_PORT = "{port}" }
"""
ASK = """
import os, socket

def ask(word):
    with socket.create_connection(("127.0.0.1", int(os.environ["COUNTER_PORT"]))) as connection:
        connection.sendall(word.encode())
        return connection.recv(100).decode()
"""


def example(page, heading, language="toml"):
    """The first block in that language under a heading."""
    text = (REPOSITORY / "docs" / page).read_text().partition(f"# {heading}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def needs_program(name, *folders):
    needs(name, shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)])))


def with_counter(workspace, table=COUNTER):
    """Its tests can `from ask import ask`."""
    shutil.copy(HERE / "counter.py", workspace.root)
    workspace.write("src/ask.py", ASK)
    workspace.table(table)


def requiring(workspace, service, *projects, more=""):
    for project in projects:
        workspace.table(f'[tool.tiercel.projects."{project}"]\nrequires = ["{service}"]\n{more}')


def messages(run):
    """By project, from a run with --json."""
    return {failure["suite"]: failure["message"] for failure in reversed(run.json.get("failures", []))}
