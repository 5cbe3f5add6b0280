"""Runs inside the copy of the agent: measures the real agent, and saves however the process ends."""

import atexit
import json
import os
import sys
from functools import wraps
from os import getpid, urandom

from . import tracer

settings = {}


def start(folder):
    with open(f"{folder}/settings.json", "rb") as file:
        settings.update(json.load(file))
    if settings["python"] != sys.hexversion:
        return  # only the version that wrote a data file can read it
    # A worker refuses to fork after any write but to a cache of bytecode, which the probes' scratch folder is.
    scratch = f"{folder}/__pycache__"
    measured = tracer.start({"driver": "native", "sources": [settings["agent"]], "skip": [], "scratch": scratch})

    def save():
        try:  # noqa: SIM105 (contextlib would be imported into every child)
            measured.save(f"{folder}/data/{getpid()}-{urandom(4).hex()}.data")
        except OSError:
            pass  # it runs as another user, or under a test's limit on files

    @wraps(os._exit)
    def save_and_exit(status, exit=os._exit):
        try:
            save()
        finally:
            exit(status)

    os._exit = save_and_exit
    atexit.register(save)
