"""Reads a piece's record while it grows."""

from __future__ import annotations

import time
from pathlib import Path

import msgspec

from tiercel.agent.record import RECORD
from tiercel.evidence import events
from tiercel.evidence.allowance import Allowance
from tiercel.evidence.data import Processes
from tiercel.evidence.results import Case


class Record:
    def __init__(self, run: str, piece: str, allowance: Allowance) -> None:
        self._run = run
        self._piece = piece
        self._allowance = allowance
        self._offset = 0
        self.processes = Processes(run)
        self._cases: dict[str, Case] = {}
        self._uncollected: dict[str, Case] = {}
        self._ends: dict[str, events.End] = {}
        self._crashed: set[str] = set()
        self._errors: list[str] = []
        self.begins: dict[str, events.Begin] = {}
        self.running: dict[str, str] = {}
        """The case that each worker is in."""
        self.collected: events.Collected | None = None
        self.refusal: events.Refused | None = None
        self.ended_at: float | None = None

    def read(self, folder: Path) -> list[Case]:
        """Takes in the lines that are new, and returns the cases that they conclude."""
        concluded = []
        try:
            with (folder / RECORD).open("rb") as record:
                record.seek(self._offset)
                for line in record:
                    if not line.endswith(b"\n"):
                        break
                    self._offset += len(line)
                    if case := self._note(events.decoder.decode(line)):
                        concluded.append(case)
        except FileNotFoundError:
            pass
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            self._errors.append(f"Its record is damaged: {error}.")
        return concluded

    def _note(self, event: events.Event) -> Case | None:
        match event:
            case events.Start():
                self.running[event.worker] = event.id
            case events.Case():
                return self._conclude(event)
            case events.Begin():
                if event.worker in self.begins:
                    self._errors.append(f"Its {event.worker or 'process'} was started twice.")
                if event.run != self._run or (not event.worker and event.piece != self._piece):
                    self._errors.append(f"Its record is that of {event.piece} in the run {event.run}.")
                self.begins[event.worker] = event
            case events.Collected():
                if self.collected is None:
                    self._allowance.expect(len(event.ids))
                    self.collected = event
                elif event.ids != self.collected.ids:
                    self._errors.append("Its workers collected different tests.")
            case events.End():
                self._ends[event.worker] = event
                self.ended_at = self.ended_at if event.worker else time.monotonic()
            case events.Refused():
                self.refusal = event
            case events.Crash():
                self._crashed.add(event.worker)
            case _:
                self.processes.note(event)
        return None

    def _conclude(self, event: events.Case) -> Case | None:
        case = Case(**msgspec.structs.asdict(event), collected=not isinstance(event, events.Uncollected))
        known = self._cases if case.collected else self._uncollected
        if case.id in known:
            # Each of pytest-xdist's workers collects, and so meets the same errors.
            self._errors += [f"{case.id} was reported twice."] if case.collected else []
            if not case.failed or known[case.id].failed:
                return None
        self.running = {worker: id for worker, id in self.running.items() if id != case.id}
        known[case.id] = self._allowance.admit(case)
        return case
