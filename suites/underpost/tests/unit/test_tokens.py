import pytest
from underpost.tokens import issue, verify


@pytest.mark.parametrize("user", ["player", "player.two"])
def test_a_token_names_its_user(user):
    assert verify(b"secret", issue(b"secret", user)) == user


def test_a_signature_does_not_fit_another_user():
    assert verify(b"secret", issue(b"secret", "player").replace("player", "admin")) is None
