import pytest
from underpost import tokens
from underpost.network import call, serve


@pytest.mark.parametrize("token", ["", tokens.issue(b"another secret", "player")], ids=["none", "forged"])
def test_a_caller_without_a_true_token_is_refused(new_greeter, token):
    with serve(new_greeter()) as port:
        assert call(port, "/greet", token, {"greeting": "Hello"}) == (401, {"error": "bad token"})
