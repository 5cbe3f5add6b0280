"""Code that reads bytecode gets the original, and what it builds from that is measured."""

import pytest

MODULE = """
    import sys
    LIMIT = 3
    def pick(x):
        if x > LIMIT:
            return 1000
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
    def place():
        if LIMIT:
            return sys._getframe().f_lasti, sys._getframe().f_code
    def count():
        for number in range(LIMIT):
            yield number
    def fail(x):
        if x:
            return len("columns") + x.missing
    def minus(a, b):
        if a:
            return a - b
        return b - a
    double = lambda x: x * 2
"""
SHOW = """
        import dis, io, marshal, re, sys, types
        def show(code):
            names = [name for name in dir(code) if name.startswith("co_") and name != "co_lnotab"]
            fields = [getattr(code, name) for name in names]
            fields += [code.co_lnotab] if sys.version_info < (3, 12) else []
            dis.dis(code, file=(listing := io.StringIO()))
            shown = [list(field()) if callable(field) else field for field in fields]
            return re.sub("0x[0-9a-f]+", "", repr([shown, listing.getvalue(), marshal.dumps(code, 2)]))
        def compiled(name):
            module = compile(open(m.__file__).read(), m.__file__, "exec")
            return next(code for code in module.co_consts if getattr(code, "co_name", "") == name)
        import m"""


@pytest.fixture(params=[pytest.param("3.10", marks=pytest.mark.slow), "3.11"])
def lab(request, lab_on):
    """A lab on each version that has probes."""
    lab = lab_on(request.param)
    lab.write("src/m.py", MODULE)
    return lab


def test_every_field_is_the_originals_before_and_after_it_ran(lab):
    scenario = """
        import inspect
        for function in m.pick, m.make, m.double:
            code, fresh = function.__code__, compiled(function.__name__)
            for _ in range(2):
                story += show(code), repr(inspect.getclosurevars(function)), sys.getsizeof(code)
                assert code == fresh and fresh == code and not code != fresh and hash(code) == hash(fresh)
                assert code != fresh.replace(co_consts=(*fresh.co_consts, 1)) and code != 1
                function(0)
        assert any(constant is m.make(1).__code__ for constant in m.make.__code__.co_consts)
        assert m.place()[1] is m.place.__code__
        waiting = types.FunctionType(code := compiled("pick"), vars(m))
        assert show(code) == show(m.pick.__code__) and {m.pick.__code__: 1}[code]
        waiting(5)
        assert show(code) == show(waiting.__code__) == show(m.pick.__code__)
        for owner, name in (code, "co_code"), (types.CodeType, "co_code"), (sys._getframe(), "f_lasti"):
            try:
                setattr(owner, name, 0)
            except (AttributeError, TypeError) as error:
                story.append(str(error))
    """

    assert len(lab.agree(SHOW + scenario)["story"]) == 21


def test_frames_and_tracebacks_tell_original_offsets(lab):
    measured = lab.agree("""
        import contextlib, io, m, sys, traceback, types
        story.append(m.place()[0])
        counting = m.count()
        story += counting.gi_frame.f_lasti, [counting.gi_frame.f_lasti for _ in counting]
        try:
            m.fail(1)
        except AttributeError as caught:
            error, last = caught, caught.__traceback__.tb_next
        def built(offset):
            return types.TracebackType(None, last.tb_frame, tb_lasti=offset, tb_lineno=last.tb_lineno)
        assert [built(offset).tb_lasti for offset in range(-2, 999)] == list(range(-2, 999))
        for entry in last, built(last.tb_lasti):
            with contextlib.redirect_stderr(io.StringIO()) as printed_by_c:
                sys.__excepthook__(AttributeError, error.with_traceback(entry), entry)
            story += entry.tb_lasti, traceback.format_tb(entry), printed_by_c.getvalue()
    """)

    assert measured["story"][3:6] == measured["story"][6:]


def test_code_that_is_rebuilt_from_what_was_read_counts_as_in_coverage(lab):
    scenario = """
        def run(code, *arguments):
            return types.FunctionType(code, vars(m))(*arguments)
        def by_hand(code):
            names = "argcount posonlyargcount kwonlyargcount nlocals stacksize flags code consts names varnames "
            names += "filename name qualname firstlineno linetable exceptiontable freevars cellvars"
            fields = [getattr(code, "co_" + name, None) for name in names.split()]
            return types.CodeType(*[field for field in fields if field is not None])
        pick, minus = m.pick.__code__, m.minus.__code__
        story += run(by_hand(pick), 5), run(pick.replace(co_name="other"), 2), run(by_hand(m.make.__code__), 1)(1)

        def operation(function):
            return next(bytes((i.opcode, i.arg or 0)) for i in dis.Bytecode(function) if "BINARY" in i.opname)
        added = minus.co_code.replace(operation(lambda a: a - a), operation(lambda a: a + a))
        m.minus.__code__ = minus.replace(co_code=added)
        story.append(m.minus(5, 3))

        def holder():
            return lambda x: None
        def holding(code):
            constants = [code if isinstance(old, types.CodeType) else old for old in holder.__code__.co_consts]
            return holder.__code__.replace(co_consts=tuple(constants))
        story.append(run(holding(by_hand(m.fail.__code__)))(0))
        moved = holding(pick.replace(co_filename="<made>")).replace(co_filename=m.__file__, co_firstlineno=1)
        story.append(run(moved)(0))
    """

    measured = lab.agree(SHOW + scenario)

    assert measured["story"] == [1000, 5, 2, 8, None, "no"]
    assert measured["files"]["m.py"]["missing_lines"] == [8, 9, 14, 17, 18, 20, 21, 24, 28]


def test_a_location_table_that_joins_instructions_is_measured_and_kept(lab_on):
    lab = lab_on("3.11")
    lab.write("src/m.py", MODULE)

    measured = lab.agree("""
        import itertools, m, sys, traceback
        code, table, current = m.fail.__code__, bytearray(), m.fail.__code__.co_firstlineno
        for line, units in itertools.groupby(place[0] for place in code.co_positions()):
            for length in range(len(list(units)), 0, -8):
                step, current = 2 * abs(line - current) + (line < current), line
                table += bytes((0xF0 + min(length, 8) - 1, step, 0, 1 + 16, 1 + 22))  # columns 16 to 22
        m.fail.__code__ = code.replace(co_linetable=bytes(table[:-5]))
        try:
            m.fail(1)
        except AttributeError:
            sys.stderr = type("Story", (), {"write": story.append, "flush": list})()
            sys.__excepthook__(*sys.exc_info())
    """)

    assert "".join(measured["story"]).count("^") == 6
    assert [23, [24]] in measured["files"]["m.py"]["executed_branches"]


@pytest.mark.parametrize(("depth", "is_in_doubt"), [(30, False), (1, True)])
def test_an_exception_table_that_gives_dead_code_another_depth_is_safe(lab_on, depth, is_in_doubt):
    lab = lab_on("3.11")
    lab.write("src/m.py", MODULE)

    measured = lab.run(
        "native",
        f"""
        import m
        code = m.pick.__code__
        dead = bytes((128 | len(code.co_code) // 2, 1, code.co_exceptiontable[2], 2 * {depth}))
        longer = code.co_code + code.co_code[-2:]
        m.pick.__code__ = code.replace(co_code=longer, co_exceptiontable=code.co_exceptiontable + dead)
        story.append(m.pick(0))
    """,
    )

    assert measured["story"] == ["no"]
    assert ("several stack depths" in str(measured["doubt"])) is is_in_doubt
    assert (9 in measured["files"]["m.py"]["missing_lines"]) is is_in_doubt


@pytest.mark.slow
@pytest.mark.parametrize("pickler", ["cloudpickle", "dill"])
def test_a_pickle_by_value_has_the_same_bytes_however_often_the_function_ran(lab, pickler):
    measured = lab.agree(f"""
        import {pickler}, m
        for x in 0, 1:
            story.append({pickler}.dumps((m.make(1), m.make.__code__)).hex())
            m.make(1)(x)
    """)

    assert measured["story"][0] == measured["story"][1]
