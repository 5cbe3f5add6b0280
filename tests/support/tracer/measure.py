"""Runs a scenario under one driver, in the interpreter under test: `measure.py DRIVER FOLDER`.

FOLDER holds `scenario.py` and the measured `src/`. The driver "coverage" is coverage.py as its users start
it, and is the reference for the others. The report and the scenario's `story` go to `DRIVER.json`.
"""

import atexit
import glob
import json
import linecache
import os
import runpy
import sys
import tempfile


def start(driver, folder, data_folder):
    """Starts measuring, and returns a function that saves this process's data and gives its doubt."""
    runpy.run_path(os.environ["BOOT"])["load"]()
    source = os.path.join(folder, "src")
    if driver == "coverage":
        import coverage

        reference = coverage.Coverage(f"{data_folder}/process", data_suffix=True, branch=True, source=[source])
        reference.set_option("run:disable_warnings", ["no-data-collected", "already-imported"])
        reference.start()
        return reference.save
    from _tiercel_agent import tracer

    scratch = os.path.join(folder, "scratch")
    os.makedirs(scratch, exist_ok=True)
    config = {"driver": driver, "root": folder, "sources": [source], "skip": [], "scratch": scratch}
    started = tracer.start(config)
    return lambda: started.save(f"{data_folder}/process.{os.getpid()}") or started.doubt()


def start_child():
    """For the `sitecustomize` of a scenario's child process."""
    atexit.register(start(*(os.environ[name] for name in ("DRIVER", "FOLDER", "DATA_FOLDER"))))


def report(driver, folder, data_folder):
    import coverage
    from _tiercel_agent.tracer.data import Reader

    merged = coverage.Coverage(data_file=f"{data_folder}/merged", branch=True)
    data, saved = merged.get_data(), glob.glob(f"{data_folder}/process.*")
    if driver == "coverage":
        merged.combine(saved)
    else:
        reader = Reader()
        for path in saved:
            reader.add(path)
        data.add_arcs(reader.arcs())
        data.add_file_tracers(reader.file_tracers())
    sources = sorted({*glob.glob(f"{folder}/src/**/*.py", recursive=True), *data.measured_files()})
    return {os.path.relpath(source, f"{folder}/src"): numbers(merged, source) for source in sources}


def numbers(merged, source):
    """What every report format is made from. The formats themselves would take most of the tests' time."""
    try:
        analysis = merged._analyze(source)
    except AssertionError:  # coverage.py cannot analyse a `with` that has two ways onward.
        return {"lines": sorted(merged.get_data().lines(source) or ())}
    # Early releases of 7.6 list an arc within a line here, though they never count it.
    taken = {start: [end for end in ends if end != start] for start, ends in analysis.executed_branch_arcs().items()}
    return {
        "executed_lines": sorted(analysis.executed),
        "missing_lines": sorted(analysis.missing),
        "executed_branches": sorted((start, ends) for start, ends in taken.items() if ends),
        "missing_branches": sorted(analysis.missing_branch_arcs().items()),
        "steps": steps(merged, source),
    }


def steps(merged, source):
    """The raw arcs, which show a rare slip in fewer seeds than any report.

    Left out are the kinds that are never branches: entries, arcs within a line, and exits from a `with`.
    """
    first_line = getattr(getattr(merged._get_file_reporter(source), "parser", None), "first_line", int)

    def is_with(line):
        return linecache.getline(source, first_line(line)).lstrip().startswith(("with ", "async with "))

    arcs = merged.get_data().arcs(source) or ()
    return sorted((a, b) for a, b in arcs if 0 < a != b and not (b < 0 and is_with(a)))


def main(driver, folder):
    os.chdir(folder)
    sys.path[1:1] = [os.path.join(folder, "src"), folder]
    data_folder = os.environ["DATA_FOLDER"] = tempfile.mkdtemp(dir=folder)
    os.environ.update(DRIVER=driver, FOLDER=folder)
    if os.path.exists("early.py"):
        runpy.run_path("early.py")
    save = start(driver, folder, data_folder)
    scenario = runpy.run_path("scenario.py", {"save": save, "story": []})
    doubt = save()
    if driver in ("coverage", "ctrace"):
        sys.settrace(None)
    with open(f"{driver}.json", "w") as file:
        json.dump({"files": report(driver, folder, data_folder), "story": scenario["story"], "doubt": doubt}, file)
    sys.stdout.flush()
    os._exit(0)  # Scenarios leave generators and threads unfinished.


if __name__ == "__main__":
    main(*sys.argv[1:])
