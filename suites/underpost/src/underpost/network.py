"""JSON over HTTP on the loopback interface: both ends of it."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

from underpost.service import Body, Reply

LOOPBACK = "127.0.0.1"

App = Callable[[str, str, Body], Reply]


@contextmanager
def serve(app: App) -> Iterator[int]:
    """Serve the app, one request at a time, on a free port, which is yielded."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            token = self.headers.get("Authorization", "").removeprefix("Bearer ")
            status, answer = app(self.path, token, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()


def call(port: int, path: str, token: str = "", body: Body | None = None) -> Reply:
    with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("POST", path, json.dumps(body or {}), {"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        return response.status, json.load(response)
