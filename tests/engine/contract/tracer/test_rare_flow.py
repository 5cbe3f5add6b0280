"""Flow that generated programs reach too seldom to guard."""

import pytest


def test_a_branch_that_turns_after_a_long_time_one_way(lab):
    lab.write(
        "src/m.py",
        """
        def f(x, y):
            if x:
                y += 1
            if y > 5 and x:
                return y
            if not x:
                y = 0
            else:
                y = 1
        """,
    )

    numbers = lab.agree("import m\nfor _ in range(2000): m.f(1, 0)\nm.f(0, 0)")["files"]["m.py"]

    assert numbers["missing_branches"] == [[4, [5]]]


def test_a_last_statement_that_fails_does_not_count_as_reaching_the_next(lab):
    body = """
        def {}(outer, box):
            if outer:
                if box: box.slot = 1
            return 1
    """
    lab.write("src/m.py", "".join(body.format(name) for name in ("never", "before", "after")))

    lab.agree("""
        import contextlib, m
        class Box: pass
        for function, boxes in (m.never, [1, 1]), (m.before, [Box(), 1]), (m.after, [1, Box()]):
            function(False, None)
            for box in boxes:
                with contextlib.suppress(AttributeError):
                    function(True, box)
    """)


def test_generators_that_are_closed_at_a_branch(lab):
    lab.write(
        "src/m.py",
        """
        def waits():
            if (yield):
                return 1

        async def loops(stream):
            async for _ in stream:
                pass
        """,
    )

    lab.agree("""
        import chance, m
        async def stream():
            yield await chance.pause(1)
        for started in m.waits(), m.loops(stream()):
            started.send(None)
            started.close()
    """)


def test_code_too_large_for_short_jumps_and_short_constant_indexes(lab):
    arms = "".join(f"        if x == {n}:\n            total += {n}.5\n" + "\n" * (n == 7) * 300 for n in range(300))
    lab.write("src/m.py", f"def f(xs):\n    total = 0\n    for x in xs:\n{arms}    return total\n")

    assert lab.agree("import m\nstory.append(m.f([3, 299, 8]))")["story"] == [311.5]


def test_finalizers_that_the_garbage_collector_runs_amid_first_hits(lab):
    if lab.execute("-c", "import sys; print((3, 12) < sys.version_info < (3, 12, 3))") == "True\n":
        pytest.skip("before 3.12.3, gc.disable() does not hold back a collection that is already due")
    finalizer = "def last{0}():\n    try:\n        yield\n    finally:\n        done.append({0})\n"
    litter = "def litter{0}():\n    cycle = [last{0}()]\n    next(cycle[0])\n    cycle.append(cycle)\n"
    lab.write("src/m.py", "done = []\n" + "".join((finalizer + litter).format(n) for n in range(60)))
    scenario = """
        import gc, m
        for n in range(60):
            gc.collect(0)
            gc.set_threshold(10000)
            getattr(m, f"litter{n}")()
            gc.set_threshold(n + 1)
            getattr(m, f"last{(n + 1) % 60}")().__next__
            exec(compile("[[], [], []]", m.__file__, "exec"))
        gc.collect()
        story.append(len(m.done))
    """

    measured = lab.run("native", scenario)

    assert (measured["story"], measured["files"]["m.py"]["missing_lines"]) == ([60], [])


def test_a_thread_that_is_still_inside_a_line_when_the_data_is_saved(lab):
    lab.write(
        "src/m.py",
        """
        def block(entered, never):
            if entered:
                entered.set() or never.wait()
                return 1
        """,
    )

    measured = lab.agree("""
        import m, threading
        entered = threading.Event()
        threading.Thread(target=m.block, args=(entered, threading.Event()), daemon=True).start()
        entered.wait()
    """)

    assert measured["files"]["m.py"]["executed_lines"][:3] == [1, 2, 3]


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_what_an_except_star_leaves_over_passes_through_another(lab_on, version):
    lab = lab_on(version)
    lab.write(
        "src/m.py",
        """
        def f(errors, x):
            try:
                raise KeyError
            except* KeyError:
                try:
                    raise ExceptionGroup("", errors)
                except* ValueError:
                    if x:
                        pass
        """,
    )

    measured = lab.agree("""
        import contextlib, m
        m.f([ValueError()], 1)
        with contextlib.suppress(ExceptionGroup):
            m.f([ValueError(), TypeError()], 0)
    """)

    assert [8, -1] in measured["files"]["m.py"]["steps"]


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_a_generator_that_is_closed_at_a_branch_inside_except_star(lab_on, version):
    lab = lab_on(version)
    handler = "    except* KeyError:\n        if (yield):\n            pass\n"
    lab.write("src/m.py", "def f():\n    try:\n        raise KeyError\n" + handler)

    lab.agree("import m\nstarted = m.f()\nnext(started)\nstarted.close()")


def test_of_two_jumps_to_one_line_only_the_one_that_was_taken_counts(lab_on):
    lab = lab_on("3.13")
    lab.write("src/m.py", "def f(a, b):\n    if a:\n        if b:\n            return 1\n    return str(a)\n")

    measured = lab.agree("import m\nm.f(0, 0)\nm.f(1, 1)")

    assert measured["files"]["m.py"]["missing_branches"] == [[3, [5]]]
