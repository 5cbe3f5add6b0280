import pytest
from cyberia.api import service
from underpost import tokens
from underpost.network import call, serve


@pytest.fixture
def post(game):
    with serve(service(game, b"secret")) as port:
        yield lambda path, **body: call(port, path, tokens.issue(b"secret", "player"), body)


def test_a_player_fetches_the_sword(post):
    assert post("/walk", x=2, y=0) == (200, {"steps": 4})
    assert post("/power") == (200, {"power": 3})


def test_a_malformed_goal_is_refused(post):
    assert post("/walk", x="east") == (400, {"error": "x and y must be whole numbers"})
