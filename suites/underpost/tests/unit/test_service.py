def test_a_route_gets_the_user_and_the_body(new_greeter, token):
    assert new_greeter()("/greet", token, {"greeting": "Hello"}) == (200, {"text": "Hello, player"})


def test_a_refusal_becomes_a_400_with_its_reason(new_greeter, token):
    assert new_greeter()("/greet", token, {}) == (400, {"error": "no greeting"})


def test_an_unknown_route_is_a_404(new_greeter, token):
    assert new_greeter()("/wave", token, {}) == (404, {"error": "no route /wave"})
