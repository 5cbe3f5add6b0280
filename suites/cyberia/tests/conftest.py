import sqlite3
from contextlib import closing

import pytest
from cyberia.game import Game
from cyberia.maps import MAPS
from object_layer.layer import Layer


@pytest.fixture
def game():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
        yield Game(db, MAPS["courtyard"], {(2, 0): Layer("sword", 3)})
