"""One run with one fault, judged against a run with none."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from xml.etree import ElementTree

import psutil

from tasks.campaign.faults import FAULTS, Scene
from tasks.campaign.subject import Subject

_TIMEOUT = 90


class Trials:
    """Runs the subject without a fault first, to learn what a right result is."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        for _ in range(2):  # the first builds the virtualenv
            began = time.monotonic()
            stdout, stderr = (process := subject.start()).communicate()
            if process.returncode:
                raise RuntimeError(f"The run fails with no fault:\n{stderr}")
            self._seconds = time.monotonic() - began
        document = json.loads(stdout)
        self._cases, self._executed = document["cases"], subject.executed() or set()
        self._pages = {path.name for path in (subject.root / "coverage/all").iterdir()}
        self._foreign = [path.read_bytes() for path in sorted((subject.root / document["run"]).rglob("*.data"))]

    def run(self, kind: str, chance: Random) -> tuple[str, list[str]]:
        """How the run ended, and what was wrong. A run that ended before its fault found a target is repeated."""
        injected = False
        while not injected:
            process = self._subject.start()
            scene = Scene(self._subject, psutil.Process(process.pid), chance, self._foreign)
            time.sleep(chance.uniform(0, self._seconds))
            while not injected and process.poll() is None:
                with suppress(psutil.Error, OSError):
                    injected = FAULTS[kind](scene)
                time.sleep(0.005)
            ending, wrong = self._judge(process)
            if wrong:
                break
        folder = self._subject.run_folder(process.pid)
        if ending == "red" and not wrong and folder and (folder / "manifest.json").exists():
            wrong = [f"after --resume: {problem}" for problem in self._judge(self._subject.start("--resume"))[1]]
        return ending, wrong

    def _judge(self, process: "subprocess.Popen[str]") -> tuple[str, list[str]]:
        wrong = []
        try:
            stdout, stderr = process.communicate(timeout=_TIMEOUT)
        except subprocess.TimeoutExpired:
            process.kill()
            (stdout, stderr), wrong = process.communicate(), ["hang"]
        # A killed runner cannot wait for its keepers, which need a moment to notice.
        left = psutil.wait_procs(self._subject.processes(), timeout=10 if process.returncode < 0 else 0)[1]
        if left := [survivor for survivor in left if survivor in self._subject.processes()]:
            wrong.append(f"stray process: {' '.join(left[0].cmdline())}")
            for survivor in left:
                survivor.kill()
        if "\nTraceback" in f"\n{stderr}":
            wrong.append(f"traceback: {stderr[-1500:]}")
        wrong += [*self._check_numbers(process.returncode, stdout), *self._check_files(process.pid)]
        flagged = '"lower_bound"' in stdout
        return "red" if process.returncode else "green, a lower bound" if flagged else "green, unharmed", wrong

    def _check_numbers(self, code: int, stdout: str) -> Iterator[str]:
        executed = self._subject.executed()
        if executed and not executed <= self._executed:
            yield "wrong number: code that never ran is covered"
        document = json.loads(stdout) if stdout else {}
        if code == 0 and (document.get("cases") != self._cases or not document.get("coverage")):
            yield f"false green: {stdout}"
        coverage = document.get("coverage")
        all_passed = document.get("cases") == self._cases
        if coverage and all_passed and not coverage.get("lower_bound") and executed != self._executed:
            yield f"wrong number: {stdout}"

    def _check_files(self, pid: int) -> Iterator[str]:
        pages = list((self._subject.root / "coverage/all").glob("*"))
        whole = all(page.read_bytes().rstrip().endswith(b"</html>") for page in pages if page.suffix == ".html")
        if {page.name for page in pages} != self._pages or not whole:
            yield "damaged report"
        elif (report := self._subject.report())["verdict"] == "passed" and not report["lower_bound"]:
            covered = report["statements"]["covered"] + report["branches"]["covered"]
            if covered != len(self._executed):
                yield "wrong number in report.json"
        folder = self._subject.run_folder(pid)
        if folder and (folder / "junit.xml").exists():
            try:
                ElementTree.parse(folder / "junit.xml")
            except ElementTree.ParseError:
                yield "damaged junit.xml"
