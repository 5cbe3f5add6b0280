"""Code is measured however it reaches the interpreter."""

import shutil

from support.tracer.lab import HERE

MODULE = """
    import sys
    def pick(x):
        if x:
            return "yes"
        return "no"
    if __name__ == "__main__":
        pick(len(sys.argv) > 1)
"""


def lines_run(measured):
    return {name: numbers["executed_lines"] for name, numbers in measured["files"].items()}


def test_runpy_exec_eval_reload_and_functions_built_by_hand(lab):
    for name in "by_path", "by_name", "by_exec", "reloaded", "by_hand", "relative":
        lab.write(f"src/{name}.py", MODULE)
    lab.write("src/by_eval.py", "1 + 1\n")
    lab.write("src/impostor.py", MODULE)
    lab.write("src/empty.py", "")

    measured = lab.agree("""
        import importlib, os, runpy, types
        import empty
        def compiled(path, mode="exec"):
            return compile(open(path).read(), path, mode)
        runpy.run_path("src/by_path.py", run_name="__main__")
        runpy.run_module("by_name", run_name="__main__")
        code = compiled(os.path.abspath("src/by_exec.py"))
        for name in "first", "__main__":
            exec(code, {"__name__": name})
        exec(compiled("src/relative.py"), {"__name__": "__main__"})
        story.append(eval(compiled("src/by_eval.py", "eval")))
        import reloaded
        reloaded.pick(1)
        importlib.reload(reloaded).pick(0)
        inner = next(c for c in compiled("src/by_hand.py").co_consts if isinstance(c, types.CodeType))
        made, other = types.FunctionType(inner, {}), lambda x: None
        other.__code__ = inner
        story += made(1), other(0), made(1)
        exec(compile("\\n\\n\\n\\nx = 1", os.path.abspath("src/impostor.py"), "exec"), {})
    """)

    assert all(lines for name, lines in lines_run(measured).items() if name != "empty.py")


def test_a_module_imported_before_the_start(lab):
    lab.write("src/m.py", MODULE)
    lab.write("early.py", "import m")

    assert lines_run(lab.agree("import m\nm.pick(1)")) == {"m.py": [3, 4]}


def test_children_started_as_a_script_a_compiled_script_and_a_module(lab):
    lab.write("src/script.py", MODULE)
    lab.write("src/module.py", MODULE)
    lab.write("src/compiled.py", MODULE)
    lab.write("hook/sitecustomize.py", "import measure\nmeasure.start_child()")

    measured = lab.agree(f"""
        import os, py_compile, subprocess, sys
        os.environ["PYTHONPATH"] = os.pathsep.join(["hook", "src", {str(HERE)!r}])
        subprocess.run([sys.executable, "src/script.py", "x"], check=True)
        subprocess.run([sys.executable, "-m", "module"], check=True)
        subprocess.run([sys.executable, py_compile.compile("src/compiled.py", "other.pyc")], check=True)
    """)

    without_argument = {name: [1, 2, 3, 5, 6, 7] for name in ("module.py", "compiled.py")}
    assert lines_run(measured) == {"script.py": [1, 2, 3, 4, 6, 7], **without_argument}


def test_each_forked_child_saves_what_its_parent_saw_and_its_own(lab):
    lab.write("src/m.py", MODULE)
    scenario = """
        import os
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        import m
        m.pick(1)
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        m.pick(0)
    """

    assert lines_run(lab.agree(scenario)) == {"m.py": [1, 2, 3, 4, 5, 6]}


def test_a_pytest_plugin_is_rewritten_and_measured_also_in_a_copied_folder(lab):
    lab.write("src/plug.py", "def check(x):\n    if x:\n        assert x == [1, 2]\n")
    lab.write("test_it.py", "import plug\ndef test_it():\n    plug.check([1, 3])\n")
    scenario = """
        import pytest
        class Listener:
            def pytest_runtest_logreport(self, report):
                story.append("At index 1 diff: 3 != 2" in report.longreprtext)
        pytest.main(["-p", "plug", "-p", "no:cacheprovider", "test_it.py"], [Listener()])
    """

    first = lab.agree(scenario)
    lab.folder = shutil.copytree(lab.folder, lab.folder.with_name(lab.folder.name + "-copy"))

    assert first["story"] == [False, True, False]
    assert lab.run("native", scenario) == first


def test_sources_are_named_by_their_real_path(lab):
    lab.write("src/m.py", MODULE)
    (lab.folder / "link").symlink_to("src")

    measured = lab.agree("import os, sys\nsys.path.insert(0, os.path.abspath('link'))\nimport m")

    assert lines_run(measured) == {"m.py": [1, 2, 6]}
