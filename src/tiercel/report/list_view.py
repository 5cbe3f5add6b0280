"""The list view: a line for each case, as it ends."""

from __future__ import annotations

from tiercel.evidence.results import Case
from tiercel.report.terminal import Terminal, plural
from tiercel.run import events
from tiercel.run.host import Budget, size

_LABELS = {
    "passed": ("PASS", "green"),
    "xpassed": ("XPASS", "yellow"),
    "failed": ("FAIL", "red"),
    "error": ("ERROR", "red"),
    "skipped": ("SKIP", "yellow"),
    "xfailed": ("XFAIL", "yellow"),
}
_NOTES = {"build": "Building", "resume": "Resuming", "driver": "Note", "warning": "Warning"}


class ListView:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._total = 0
        self._said: set[str] = set()

    def __call__(self, event: events.Event) -> None:
        terminal = self._terminal
        match event:
            case events.RunStarted(plan, budget):
                self._total = len(plan.batches)
                terminal.say("Testing", f"{plan.label}: {plural(self._total, 'project')}")
                terminal.say("Footprint", _describe(budget))
            case events.Note(kind, text) if text not in self._said:
                self._said.add(text)
                terminal.say(_NOTES[kind], text)
            case events.BatchStarted(batch):
                terminal.say("Running", f"{batch.project.id} ({batch.number} of {self._total})")
            case events.CasesFinished(_, cases):
                terminal.write(map(self._row, cases))

    def _row(self, case: Case) -> str:
        label, colour = ("FLAKY", "yellow") if case.flaky else _LABELS[case.outcome]
        return self._terminal.row(label, f"[{case.seconds:7.3f}s] {case.id}", colour)


def _describe(budget: Budget) -> str:
    parts = [f"{plural(budget.batches, 'batch')} at once", plural(budget.workers, "worker")]
    parts.append(f"{size(budget.memory)} a batch" if budget.memory else "no memory limit")
    parts += [f"{size(budget.reserve)} kept free"] if budget.reserve else []
    parts += [plural(budget.threads, "native thread")] if budget.threads else []
    parts += [f"nice {budget.nice}"] if budget.nice else []
    return f"{budget.footprint}: {', '.join(parts)}"
