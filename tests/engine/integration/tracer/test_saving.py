"""`save` and `doubt` under the conditions in which a test process calls them."""

import pytest

MODULE = "def pick(x):\n    if x:\n        return 1\n    return 2\n"
EVALUATOR = "import _testinternalcapi; _testinternalcapi.set_eval_frame_record([])"


@pytest.mark.parametrize("driver", ["native", "ctrace"])
def test_saving_from_a_signal_handler_with_the_library_patched_and_the_folder_changed(lab, driver):
    lab.write("src/m.py", MODULE)

    measured = lab.run(
        driver,
        """
        import glob, m, os, signal
        from unittest import mock
        m.pick(1)
        signal.signal(signal.SIGINT, lambda *_: save())
        os.chdir("src")
        with mock.patch("builtins.open"), mock.patch("os.replace"), mock.patch("marshal.dumps"):
            signal.raise_signal(signal.SIGINT)
        os.chdir("..")
        story.append(len(os.listdir(os.environ["DATA_FOLDER"])))
        m.pick(0)
        """,
    )

    assert measured["story"] == [1]
    assert measured["files"]["m.py"]["missing_lines"] == []


def test_threads_that_start_the_same_code_at_once_while_another_saves(lab):
    lab.write("src/m.py", "".join(MODULE.replace("pick", f"pick{n}") for n in range(40)))

    measured = lab.run(
        "native",
        """
        import os, sys, threading
        code = compile(open("src/m.py").read(), os.path.abspath("src/m.py"), "exec")
        def work(x):
            for n in range(40):
                exec(code, names := {})
                story.append(names[f"pick{n}"](x))
        sys.setswitchinterval(1e-6)
        threads = [threading.Thread(target=work, args=[n % 2]) for n in range(4)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            save()
        """,
    )

    assert (sum(measured["story"]), measured["doubt"]) == (240, None)
    assert measured["files"]["m.py"]["missing_lines"] == []


@pytest.mark.parametrize(
    ("version", "driver", "disturbance", "doubt"),
    [
        ("3.11", "ctrace", "import sys; sys.settrace(None)", "replaced coverage.py's trace function"),
        ("3.11", "ctrace", "import coverage; c = coverage.Coverage(None); c.start(); c.stop()", "paused"),
        ("3.13", "native", "import sys; sys.monitoring.set_events(4, 0)", "switched off"),
        ("3.10", "native", "import deep", "nests as many blocks"),
        ("3.11", "native", f"import m; {EVALUATOR}; m.pick.__code__.co_code", "read measured bytecode"),
        ("3.11", "native", f"{EVALUATOR}; import m", "another tool evaluates frames"),
    ],
    ids=["trace function", "nested coverage", "monitoring", "nested blocks", "compiler", "frame evaluator"],
)
def test_a_disturbed_measurement_is_in_doubt(lab_on, version, driver, disturbance, doubt):
    lab = lab_on(version)
    nested = "".join(f"{' ' * depth}with open(__file__):\n" for depth in range(20))
    lab.write("src/m.py", MODULE)
    lab.write("src/deep.py", nested + " " * 20 + "pass\n")

    assert doubt in lab.run(driver, disturbance)["doubt"]


def test_probes_shared_through_the_scratch_folder_give_the_same_numbers_even_if_damaged(lab_on):
    lab = lab_on("3.11")
    lab.write("src/m.py", "".join(MODULE.replace("pick", f"pick{n}") for n in range(80)))
    scenario = "import m\nm.pick7(1)"

    woven = lab.agree(scenario)
    [shared] = (lab.folder / "scratch").iterdir()
    written = shared.stat().st_ino
    assert lab.run("native", scenario) == woven
    assert shared.stat().st_ino == written

    shared.write_bytes(shared.read_bytes()[:-9])
    assert lab.run("native", scenario) == woven
