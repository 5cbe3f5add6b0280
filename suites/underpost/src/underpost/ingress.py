"""One door to the cluster: /APP/PATH goes to PATH on a replica of APP."""

from dataclasses import dataclass
from http import HTTPStatus

from underpost.cluster import Cluster
from underpost.network import call
from underpost.service import Body, Reply


@dataclass
class Ingress:
    cluster: Cluster

    def __call__(self, path: str, token: str, body: Body) -> Reply:
        app, _, rest = path.removeprefix("/").partition("/")
        while (port := self.cluster.pick(app)) is not None:
            try:
                return call(port, f"/{rest}", token, body)
            except ConnectionRefusedError:
                # The request never arrived, so another replica may safely take it.
                self.cluster.leave(port)
        return HTTPStatus.SERVICE_UNAVAILABLE, {"error": f"no replica of {app}"}
