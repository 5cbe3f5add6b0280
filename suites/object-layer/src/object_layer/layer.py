"""What an item is. Equal definitions get the same id, wherever they were made."""

import hashlib
import json
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Layer:
    name: str
    power: int

    def encode(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.encode().encode()).hexdigest()
