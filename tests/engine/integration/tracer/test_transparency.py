"""Code behaves under the native driver as it does without it."""

import json

import pytest

from support.tracer.lab import HERE

MODULE = '''
    import sys, types, warnings
    warnings.warn("imported", stacklevel=2)
    DEPTH = len(__import__("traceback").extract_stack())

    def pick(x, scale=2):
        """Picks.

        >>> pick(0)
        'no'
        """
        for _ in range(2):
            if x:
                x = (x *
                     scale)
        try:
            return 10 // x
        except ZeroDivisionError:
            return "no"

    def make(n):
        def add(x):
            if x:
                return x + n
            return n
        return add

    def dive(n):
        try:
            return dive(n + 1)
        except RecursionError:
            return n

    @types.coroutine
    def legacy():
        yield 1
'''


@pytest.fixture(autouse=True)
def module(lab):
    lab.write("src/m.py", MODULE)


def unmeasured(lab):
    run = "import runpy, json; print(json.dumps(runpy.run_path('scenario.py', {'story': []})['story']))"
    return json.loads(lab.execute("-c", run, PYTHONPATH=str(lab.folder / "src")).splitlines()[-1])


def test_code_that_looks_at_itself_sees_what_it_would_unmeasured(lab):
    measured = lab.agree("""
        import doctest, inspect, marshal, pickle, traceback, types, warnings
        with warnings.catch_warnings(record=True) as caught:
            import m
        story += caught[0].filename, m.DEPTH - len(traceback.extract_stack())
        try:
            m.pick(1, None)
        except TypeError:
            story.append(traceback.format_exc())
        code = m.pick.__code__
        story += inspect.getsource(m.pick), str(inspect.signature(m.pick)), m.pick.__doc__, code.co_varnames
        story += pickle.loads(pickle.dumps(m.pick)) is m.pick, {code: 1}[code]
        story.append(types.FunctionType(marshal.loads(marshal.dumps(m.make(1).__code__)), {},
                                        closure=m.make(5).__closure__)(1))
        story += next(m.legacy()), doctest.testmod(m)[:2]
    """)

    assert measured["story"] == unmeasured(lab)


@pytest.mark.slow
@pytest.mark.parametrize("pickler", ["cloudpickle", "dill"])
def test_a_function_pickled_by_value_runs_anywhere_and_counts_as_in_coverage(lab, pickler):
    measured = lab.agree(f"""
        import {pickler}, m, pickle, subprocess, sys
        blob = {pickler}.dumps(m.make(1))
        story.append(pickle.loads(blob)(2))
        load = "import pickle, sys; sys.path.append('src'); print(pickle.load(sys.stdin.buffer)(0))"
        story.append(int(subprocess.check_output([sys.executable, "-c", load], input=blob)))
    """)

    assert measured["story"] == [3, 1]


@pytest.mark.slow
def test_a_debugger_sees_the_same_steps_and_measuring_goes_on(lab):
    measured = lab.run(
        "native",
        """
        import io, pdb, sys
        def trace(frame, event, argument):
            file = frame.f_code.co_filename
            # `types.coroutine` calls `code.replace`, which is one of the descriptors that are written in Python.
            if file.endswith("m.py") or ("tiercel/agent" in file and frame.f_code.co_name != "replace"):
                story.append([frame.f_code.co_name, event, frame.f_lineno])
                return trace
        sys.dont_write_bytecode = True
        sys.settrace(trace)
        import m
        for x in 0, 1, 0, 1:
            m.pick(x)
        sys.settrace(None)
        output = io.StringIO()
        debugger = pdb.Pdb(stdin=io.StringIO("n\\n" * 4 + "p x\\nc\\n"), stdout=output, nosigint=True)
        story += debugger.runcall(m.pick, 2), output.getvalue()
        """,
    )

    assert measured["story"] == unmeasured(lab)
    assert measured["files"]["m.py"]["missing_lines"] == [21, 22, 23, 24, 25, 28, 29, 30, 31, 35]


def test_recursion_reaches_the_same_depth(lab):
    scenario = """
        import m
        def dive(n):
            try:
                return dive(n + 1)
            except RecursionError:
                return n
        m.dive(0)
        story.append(dive(0) - m.dive(0))
    """

    assert lab.run("native", scenario)["story"][0] in ([0] if lab.version < (3, 12) else [0, 1, 2, 3])


def test_a_nested_coverage_gets_its_own_numbers_and_takes_none_away(lab):
    measured = lab.run(
        "native",
        """
        import coverage
        nested = coverage.Coverage(data_file=None, branch=True, include="*/m.py")
        with nested.collect():
            import m
            m.pick(0)
        story += sorted(nested.get_data().arcs(m.__file__))
        """,
    )

    assert measured["story"] == unmeasured(lab)
    assert measured["doubt"] is None
    assert 18 in measured["files"]["m.py"]["executed_lines"]


def test_no_probe_reaches_the_bytecode_cache(lab):
    lab.run("native", "import m")
    [cached] = (lab.folder / "src/__pycache__").iterdir()

    lab.execute(
        "-c",
        f"import marshal; path = {str(lab.folder / 'src/m.py')!r}\n"
        f"assert marshal.loads(open({str(cached)!r}, 'rb').read()[16:])"
        " == compile(open(path).read(), path, 'exec')",
    )


@pytest.mark.slow
def test_finalizers_that_run_while_the_interpreter_shuts_down_print_nothing(lab):
    lab.write(
        "src/late.py",
        """
        import os, sys
        class Late:
            def __del__(self, code=compile("x = 1", __file__, "exec")):
                for number in range(500):
                    if number < 0:
                        exec(code, {})
                exec(code, {})
        sys.keep = [module for name, module in sys.modules.items() if "_tiercel" in name], os
        os.late = Late()
        """,
    )
    lab.write("hook/sitecustomize.py", "import measure\nmeasure.start_child()")

    measured = lab.run(
        "native",
        f"""
        import os, subprocess, sys
        os.environ["PYTHONPATH"] = os.pathsep.join(["hook", {str(HERE)!r}])
        story.append(subprocess.run([sys.executable, "src/late.py"], capture_output=True, text=True).stderr)
        """,
    )

    assert measured["story"] == [""]


def test_code_that_is_running_stays_measured_when_a_profiler_joins(lab):
    lab.write(
        "src/timed.py",
        """
        import cProfile, m
        m.pick(1)
        with cProfile.Profile():
            m.pick(0)
        m.make(1)(0)
        """,
    )

    assert lab.agree("import timed")["files"]["timed.py"]["missing_lines"] == []


def test_copies_of_code_with_other_constants_or_another_file_run_as_changed(lab):
    lab.write(
        "src/copied.py",
        """
        import types
        def answer():
            return 1
        def outer():
            def inner(x):
                if x:
                    return 2
                return 110
            return inner
        def changed(code, constants, **fields):
            new = [changed(old, constants, **fields) if hasattr(old, "co_code") else constants.get(old, old)
                   for old in code.co_consts]
            return code.replace(co_consts=tuple(new), **fields)
        def made(code):
            return types.FunctionType(code, {})
        story = [
            made(answer.__code__.replace(co_consts=(None, 42)))(),
            list(map(made(changed(outer.__code__, {2: 5, 110: 7}))(), (1, 1))),
            made(changed(outer.__code__, {}, co_filename="<made>"))()(0),
        ]
        """,
    )

    measured = lab.agree("from copied import story")

    changed = [42, [5, 5]] if lab.version < (3, 14) else [1, [2, 2]]  # from 3.14 small numbers are no constants
    assert measured["story"] == [*changed, 110]
    assert measured["files"]["copied.py"]["missing_lines"] == [8]


def test_marshal_dumps_can_still_be_kept_in_a_class_and_pickled_and_fails_as_before(lab):
    measured = lab.run(
        "native",
        """
        import marshal, pickle
        class Codec:
            dumps = marshal.dumps
        story += marshal.loads(Codec().dumps(3)), pickle.loads(pickle.dumps(marshal.dumps)) is marshal.dumps
        endless = [object()]
        endless.append(endless)
        try:
            marshal.dumps(endless)
        except ValueError as error:
            story.append(str(error))
        """,
    )

    assert measured["story"] == [3, True, "unmarshallable object"]
