from underpost.ingress import Ingress
from underpost.network import serve


def test_the_first_segment_chooses_the_application(cluster, new_greeter, token):
    ingress = Ingress(cluster)
    with serve(new_greeter()) as port:
        cluster.join("greeter", port)

        assert ingress("/greeter/greet", token, {"greeting": "Hi"}) == (200, {"text": "Hi, player"})
        assert ingress("/shop/greet", token, {"greeting": "Hi"}) == (503, {"error": "no replica of shop"})
