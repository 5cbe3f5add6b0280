from underpost.ingress import Ingress
from underpost.network import call, serve


def test_callers_do_not_notice_that_a_replica_stopped(cluster, new_greeter, token):
    with serve(Ingress(cluster)) as door, serve(new_greeter()) as survivor:
        cluster.join("greeter", survivor)
        with serve(new_greeter()) as stopped:
            cluster.join("greeter", stopped)

        replies = [call(door, "/greeter/greet", token, {"greeting": "Hi"}) for _ in range(3)]

        assert replies == [(200, {"text": "Hi, player"})] * 3
        assert call(survivor, "/metrics") == (200, {"200": 3})
