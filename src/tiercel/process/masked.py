"""Output that passes through the runner, which masks secrets before any of it reaches a file or the terminal."""

from __future__ import annotations

import codecs
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from tiercel.agent.masking import Mask, Stream
from tiercel.agent.record import SECRETS

_DRAINING = 5.0


class Outlets:
    def __init__(self, environ: Mapping[str, str], secrets: set[str]) -> None:
        """Adds the child's secrets to `secrets`, the run's, and masks all of those."""
        secrets.update(environ[name] for name in environ[SECRETS].split())
        self._secrets = secrets
        self._mask_for = lru_cache(maxsize=1)(Mask)
        self._inlets: list[int] = []
        self._pumps: list[threading.Thread] = []

    def to(self, descriptor: int) -> int:
        """A descriptor for a child to write to in place of this one."""
        source, inlet = os.pipe()
        self._inlets.append(inlet)
        self._pumps.append(threading.Thread(target=self._pump, args=(source, os.dup(descriptor)), daemon=True))
        self._pumps[-1].start()
        return inlet

    def handed_over(self) -> None:
        while self._inlets:
            os.close(self._inlets.pop())

    def drain(self) -> None:
        """Once the child's tree is gone."""
        for pump in self._pumps:
            pump.join(_DRAINING)

    def _pump(self, source: int, target: int) -> None:
        stream, decoder = Stream(Mask(())), codecs.getincrementaldecoder("utf-8")("surrogateescape")
        last = False
        while not last:
            last = not (chunk := os.read(source, 1 << 16))
            stream.mask = self._mask_for(frozenset(self._secrets))
            data = stream.feed(decoder.decode(chunk, last), last=last).encode(errors="surrogateescape")
            with suppress(OSError):  # a full disk must not leave the child blocked on its pipe
                while data:
                    data = data[os.write(target, data) :]
        os.close(source)
        os.close(target)
