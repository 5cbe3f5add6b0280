import pytest
from underpost.network import call, serve


def test_a_request_and_its_reply_cross_the_wire_unchanged():
    with serve(lambda *request: (201, {"got": request})) as port:
        reply = call(port, "/echo", "token", {"text": "né ☃"})

    assert reply == (201, {"got": ["/echo", "token", {"text": "né ☃"}]})


def test_the_port_closes_with_the_server(new_greeter):
    with serve(new_greeter()) as port:
        pass

    with pytest.raises(ConnectionRefusedError):
        call(port, "/metrics")
