"""What a run made of a scenario, in the same terms for pytest and for Tiercel."""

from dataclasses import dataclass, field

RED = ("failure", "error")


@dataclass
class Result:
    green: bool
    report: object
    output: str
    """What pytest printed."""
    problems: list = field(default_factory=list)
    """Tiercel's messages about faults outside any test."""
    outcomes: dict = field(default_factory=dict)
    """By `module::name`: passed, failure, error, skipped or xfailed."""
    properties: dict = field(default_factory=dict)
    """By `module::name`, from `record_property`."""
    failures: dict = field(default_factory=dict)
    """By name, the text of its failure."""
    first_failures: dict = field(default_factory=dict)
    """By name, the text of its failure before it passed on a retry."""

    def add(self, case):
        """Takes a JUnit `<testcase>`. A retry or a failed teardown adds a second: the first fault holds."""
        if "(outside any case" in case.get("name"):
            self.problems.append(case[0].get("message"))
            return
        name = case.get("name").partition("@")[0]  # pytest-xdist appends the group
        test = f"{case.get('classname').rpartition('tests.unit.')[2]}::{name}"
        self.outcomes.setdefault(test, "passed")
        for child in case:
            text = f"{child.get('message')}\n{''.join(child.itertext())}"
            if child.tag == "properties":
                self.properties[test] = {one.get("name"): one.get("value") for one in child}
            elif child.tag == "flakyFailure":
                self.first_failures[name] = text
            elif child.tag in (*RED, "skipped") and self.outcomes[test] == "passed":
                self.outcomes[test] = "xfailed" if child.get("type") == "pytest.xfail" else child.tag
                if child.tag in RED:
                    self.failures[name] = text

    def count(self, *outcomes):
        return sum(outcome in outcomes for outcome in self.outcomes.values())

    def differences(self, oracle):
        if self.green != oracle.green:
            yield f"the verdict is {_colour(self)}, and pytest's is {_colour(oracle)}"
        for test in sorted({*self.outcomes, *oracle.outcomes}):
            ours, theirs = self.outcomes.get(test, "absent"), oracle.outcomes.get(test, "absent")
            if ours != theirs:
                yield f"{test}: {ours}, and under pytest {theirs}"
            elif (ours := self.properties.get(test)) != (theirs := oracle.properties.get(test)):
                yield f"{test} recorded {ours}, and under pytest {theirs}"
        if self.report != oracle.report:
            yield f"the report has {self.report!r}, and pytest's has {oracle.report!r}"

    def lost_reasons(self, scenario):
        for name, reason in scenario.failed.items():
            if name in self.failures and reason not in self.failures[name]:
                yield f"{name} failed without {reason!r}: {self.failures[name][:300]!r}"
        for name in sorted({*scenario.flaky, *self.first_failures}):
            if name not in scenario.flaky:
                yield f"{name} is flaky, though it needed no retry"
            elif name not in self.first_failures:
                yield f"{name} passed on a retry, and is not flaky"
            elif scenario.flaky[name] not in self.first_failures[name]:
                yield f"{name} is flaky, without its first failure"


def _colour(result):
    return "green" if result.green else "red"
