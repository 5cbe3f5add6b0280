"""`kubectl`, held to the context and the namespace that it had when the run began."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import IO, Any, Generic, TypeVar

import msgspec

from tiercel.agent import log
from tiercel.errors import TiercelError, explained

T = TypeVar("T")
_ANSWER_SECONDS = 45
_TRANSFER_SECONDS = 1800
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_OWN_LOG = re.compile(r"[IWEF]\d{4} \d\d:")
_UNREACHABLE = ("Unable to connect to the server", "The connection to the server", "dial tcp ")
_ANSWERED = ("Error from server", "Internal error occurred")
"""The server can report the same of a node."""


class KubectlError(TiercelError):
    """`kubectl` failed."""


class Unreachable(KubectlError):
    """The cluster gave no answer."""


class _List(msgspec.Struct, Generic[T]):
    items: list[T] = []


class Kubectl:
    def __init__(self, program: str, context: str | None, namespace: str | None) -> None:
        self.context = context or "in-cluster"
        self.namespace = namespace
        pinned = {"context": context, "namespace": namespace}
        self._command = [program, *(f"--{name}={value}" for name, value in pinned.items() if value)]

    @classmethod
    def current(cls, namespace: str | None) -> Kubectl:
        """Pins the current context. Having none is refused: `kubectl` would try whatever listens on localhost:8080."""
        if not (program := shutil.which("kubectl")):
            raise TiercelError("kubectl is not on PATH. Install it, or use --dry-run to print the manifests.")
        bare = cls(program, None, None)
        try:
            context = bare.run("read its configuration", "config", "current-context").decode().strip()
        except KubectlError as error:
            if "current-context is not set" not in str(error):
                raise
            if os.environ.get("KUBERNETES_SERVICE_HOST"):
                with explained():
                    return cls(program, None, namespace or _POD_NAMESPACE.read_text().strip())
            raise TiercelError(
                "kubectl has no current context. Set KUBECONFIG, or choose one with `kubectl config use-context`."
            ) from None
        usual = bare.run("read its configuration", "config", "view", "--minify", "--output=jsonpath={..namespace}")
        return cls(program, context, namespace or usual.decode().strip() or "default")

    @property
    def place(self) -> str:
        return f"the namespace {self.namespace} of {self.context}"

    def run(self, purpose: str, *arguments: str, given: bytes = b"") -> bytes:
        """Runs kubectl, and returns its output. `purpose` completes "kubectl cannot ..."."""
        return self._call(purpose, arguments, _ANSWER_SECONDS, input=given, stdout=PIPE)

    def get(self, type_: type[T], kind: str, *arguments: str) -> T | None:
        """Reads an object. None if it is absent."""
        text = self.run(f"get {kind}", "get", kind, *arguments, "--ignore-not-found", "--output=json")
        try:
            return msgspec.json.decode(text, type=type_) if text.strip() else None
        except msgspec.DecodeError as error:
            raise KubectlError(f"kubectl's answer about {kind} cannot be read: {error}.") from None

    def get_all(self, type_: type[T], kind: str, *arguments: str) -> list[T]:
        found = self.get(_List[type_], kind, *arguments)  # type: ignore[valid-type]
        return found.items if found else []

    def send(self, verb: str, manifest: dict[str, Any]) -> None:
        purpose = f"{verb} the {manifest['kind']} {manifest['metadata']['name']}"
        self.run(purpose, verb, "--filename=-", given=msgspec.json.encode(manifest))

    def download(self, purpose: str, arguments: Sequence[str], target: Path) -> None:
        with target.open("wb") as file:
            self._call(purpose, arguments, _TRANSFER_SECONDS, stdin=DEVNULL, stdout=file)

    def upload(self, purpose: str, arguments: Sequence[str], source: IO[bytes]) -> None:
        self._call(purpose, arguments, _TRANSFER_SECONDS, stdin=source, stdout=DEVNULL)

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Starts kubectl in the background. Its input stays open until the caller closes it, or dies."""
        command = [*self._command, *arguments]
        return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, start_new_session=True)

    def _call(self, purpose: str, arguments: Sequence[str], seconds: int, **streams: Any) -> bytes:
        # In a session of its own, so that Ctrl+C reaches Tiercel alone, which knows what to undo.
        command = [*self._command, *arguments]
        log.debug("kubectl, to %s", purpose)
        try:
            done = subprocess.run(command, stderr=PIPE, timeout=seconds, start_new_session=True, **streams)
        except subprocess.TimeoutExpired:
            raise self._unreachable(f"No answer came in {seconds} s") from None
        except OSError as error:
            raise KubectlError(f"{command[0]} cannot be run: {error.strerror}.") from None
        if done.returncode == 0:
            return bytes(done.stdout or b"")
        lines = (line.strip() for line in done.stderr.decode(errors="replace").splitlines())
        message = " ".join(line for line in lines if line and not _OWN_LOG.match(line)).removeprefix("error: ")
        if any(sign in message for sign in _UNREACHABLE) and not any(sign in message for sign in _ANSWERED):
            raise self._unreachable(message.partition(" - did you specify")[0])
        raise KubectlError(f"kubectl cannot {purpose}: {message or f'it ended with {done.returncode}'}")

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(
            f'The cluster of the context "{self.context}" cannot be reached. {cause.rstrip(".")}. '
            "Check it with `kubectl cluster-info`, or choose another context."
        )


def exec_arguments(pod: str, container: str, command: Sequence[str], *, stdin: bool = False) -> list[str]:
    """The arguments that run a command in a pod, with no shell between."""
    keep_input = ["--stdin"] if stdin else []
    return ["exec", "--quiet", *keep_input, f"--container={container}", pod, "--", *command]
