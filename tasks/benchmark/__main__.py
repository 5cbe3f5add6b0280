"""The benchmark's steps. README.md in this folder gives the method."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence

from tasks.benchmark import editing, many, report, results, sleepers, timing
from tasks.benchmark.bench import Bench, Python
from tasks.benchmark.commands import BenchmarkError, say
from tasks.benchmark.contenders import choose
from tasks.benchmark.options import parse
from tasks.benchmark.prepare import compile_tiercel, prepare
from tasks.benchmark.reference import Reference
from tasks.benchmark.results import Sample
from tasks.benchmark.suites import SUITES, Suite
from tasks.benchmark.verify import Verifier


def _benches(options: Namespace, suites: Sequence[Suite] = ()) -> Iterator[Bench]:
    pythons = [Python.find(request) for request in options.interpreters]
    suites = suites or [SUITES[name] for name in options.suite or SUITES]
    return (Bench(options.work, suite, python) for suite in suites for python in pythons)


def _recorded(options: Namespace) -> list[Sample]:
    """The samples so far, narrowed by --suite and --python where they are given."""
    versions = {Python.find(request).version for request in options.python or ()}
    samples = [
        sample
        for sample in results.load(options.results)
        if sample.suite in (options.suite or SUITES) and (not versions or sample.python.version in versions)
    ]
    if not samples:
        raise BenchmarkError(f"{options.results} holds no such samples. Take some with the step `run`.")
    return samples


def _prepare(options: Namespace) -> bool:
    for bench in _benches(options):
        prepare(bench, choose(options.contender or ["default"]))
    return True


def _reference(options: Namespace) -> bool:
    for bench in _benches(options):
        prepare(bench, [])
        say(f"{bench}: the reference covers {len(Reference(bench, reruns=0).whole)} files")
    return True


def _run(options: Namespace) -> bool:
    contenders = choose(options.contender or ["default"])
    compile_tiercel()
    for bench in _benches(options):
        prepare(bench, contenders)
        count = options.long_samples if bench.suite.long else options.samples
        for sample in timing.rounds(bench, contenders, count, options.coverage_driver):
            results.append(options.results, sample)
        count = options.long_edits if bench.suite.long else options.edits
        for contender in (one for one in contenders if one.starts == "edited"):
            for sample in editing.series(bench, contender, count, options.seed, options.coverage_driver):
                results.append(options.results, sample)
    return True


def _verify(options: Namespace) -> bool:
    by_bench: dict[tuple[str, str], list[Sample]] = {}
    for sample in _recorded(options):
        by_bench.setdefault((sample.suite, sample.python.version), []).append(sample)
    for samples in by_bench.values():
        bench = Bench(options.work, SUITES[samples[0].suite], samples[0].python)
        verifier = Verifier(bench, samples, options.reruns, options.no_reference, options.suspect)
        judged = [sample for sample in samples if sample.counts]
        for sample in samples:
            if not sample.counts:
                judged.append(verifier.judge(sample))
                results.append(options.results, judged[-1])
        say(f"{bench}: {sum(sample.counts for sample in judged)} of {len(judged)} samples count")
    return all(sample.counts for sample in _recorded(options))


def _report(options: Namespace) -> bool:
    print(report.render(_recorded(options)))
    return True


def _check(options: Namespace) -> bool:
    name, _, version = options.sdist.partition("==")
    tests = tuple(options.tests or ["tests"])
    suite = Suite(name, version, tuple(options.source), tests, tuple(options.requirement))
    contenders = choose(["plain", *(options.contender or ["safe"])])
    if edited := [one.name for one in contenders if one.starts == "edited"]:
        raise BenchmarkError(f"check makes no edits. Leave out {', '.join(edited)}.")
    equal = True
    for bench in _benches(options, [suite]):
        prepare(bench, contenders)
        samples = list(timing.rounds(bench, contenders, 1, options.coverage_driver))
        judged = list(map(Verifier(bench, samples, options.reruns).judge, samples))
        agreed = all(sample.counts for sample in judged)
        print(f"{bench}: {'equal' if agreed else 'not equal'}", *report.findings(judged), sep="\n")
        equal &= agreed
    return equal


_STEPS: dict[str, Sequence[Callable[[Namespace], bool]]] = {
    "all": (_run, _verify, _report),
    "prepare": (_prepare,),
    "reference": (_reference,),
    "run": (_run,),
    "verify": (_verify,),
    "report": (_report,),
    "check": (_check,),
    "many": (lambda options: many.measure(options.work),),
    "sleepers": (lambda options: sleepers.measure(options.work, options.samples),),
}


def main() -> int:
    options = parse()
    try:
        succeeded = [step(options) for step in _STEPS[options.step]]
    except BenchmarkError as error:
        say(f"benchmark: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
