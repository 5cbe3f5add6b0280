import sqlite3
from contextlib import closing

import pytest
from underpost import tokens
from underpost.cluster import Cluster
from underpost.service import Service

SECRET = b"only for tests"


def greet(user, body):
    if "greeting" not in body:
        raise ValueError("no greeting")
    return {"text": f"{body['greeting']}, {user}"}


@pytest.fixture
def new_greeter():
    return lambda: Service(SECRET, {"/greet": greet})


@pytest.fixture
def token():
    return tokens.issue(SECRET, "player")


@pytest.fixture
def cluster():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
        yield Cluster(db)
