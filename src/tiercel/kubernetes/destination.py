"""Where in a cluster a run goes: the Kubernetes flags of `tiercel test`, checked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from tiercel.config.options import check_minutes
from tiercel.errors import TiercelError

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


class Destination(Struct, frozen=True, kw_only=True):
    """Each field is the `tiercel test` option of the same name."""

    job: bool = False
    image: str | None = None
    shards: int = 1
    deploy_list: str | None = None
    dashboard: bool = False
    host: str | None = None
    namespace: str | None = None
    pending_timeout: float = 1
    dry_run: bool = False

    @classmethod
    def from_flags(cls, chosen: Mapping[str, Any]) -> Destination:
        return cls(**{name: chosen[name] for name in cls.__struct_fields__ if chosen[name] is not None})

    def __post_init__(self) -> None:
        check_minutes(self.pending_timeout, "--pending-timeout")
        if self.image is not None and not re.fullmatch(r"[A-Za-z0-9\[][\w./:@+\[\]-]*", self.image, re.ASCII):
            raise TiercelError(f'--image is "{self.image}", which is not the name of an image, such as shop/tests:1.2.')
        if self.namespace is not None:
            _check_name("--namespace", self.namespace, dots=False)
        if self.host is not None:
            _check_name("--host", self.host)
        for name in self.deployments:
            _check_name("--deploy-list", name)
        if self.deploy_list is not None and not self.deployments:
            raise TiercelError("--deploy-list names no deployment. Give their names, joined by commas.")

    @property
    def deployments(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, (self.deploy_list or "").split(",")))))

    @property
    def pending_seconds(self) -> float:
        return self.pending_timeout * 60


def _check_name(option: str, name: str, *, dots: bool = True) -> None:
    if len(name) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*" if dots else _LABEL, name):
        dotted = ", or several such parts joined by dots" if dots else ""
        raise TiercelError(
            f'{option} names "{name}", which Kubernetes does not accept. Use up to 63 lower-case letters, digits and '
            f"inner hyphens{dotted}."
        )
