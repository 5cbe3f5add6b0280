"""The sweep's client, against a server on loopback."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

from support.extras import needs
from tiercel.config.schema import Sweep


class HangsUpLate(BaseHTTPRequestHandler):
    """As Django's `runserver` does, it obeys `Connection: close` without repeating it."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(400 if "Cookie" in self.headers else 200)
        self.send_header("Content-Length", "0")
        self.send_header("Set-Cookie", "session=1")
        self.end_headers()
        time.sleep(0.2)


def test_requests_share_no_connection_or_cookie():
    needs("the extra `sweep`", find_spec("schemathesis"))
    from tiercel.sweep.client import Caller, Client
    from tiercel.sweep.responses import Output

    with ThreadingHTTPServer(("127.0.0.1", 0), HangsUpLate) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = Client(f"http://127.0.0.1:{server.server_port}", Sweep(service="api"), Output({}))
        try:
            statuses = [client.send(client.request("GET /"), Caller()).status_code for _ in range(3)]
        finally:
            server.shutdown()

    assert statuses == [200] * 3
