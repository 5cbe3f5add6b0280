from underpost.network import call, serve


def test_replies_are_counted_by_status(new_greeter, token):
    with serve(new_greeter()) as port:
        for credentials in (token, token, "forged"):
            call(port, "/greet", credentials, {"greeting": "Hello"})

        assert call(port, "/metrics") == (200, {"200": 2, "401": 1})
