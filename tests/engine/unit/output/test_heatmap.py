import io
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tiercel.evidence.results import BatchResult, Case, PieceResult
from tiercel.output.progress import Heatmap, ProjectProgress
from tiercel.output.terminal import Terminal, width_of


def progress(name, size, failing, state):
    made = ProjectProgress(name)
    cases = [Case("x", "passed")] * size + [Case("x", "failed")] * failing
    if state != "pending":
        made.result = BatchResult(name, 1, "running", started=1.0)
        made.add(cases)
    if state not in ("pending", "running"):
        made.finish(BatchResult(name, 1, state, pieces=[PieceResult("x", state, cases=cases)]))
    return made


PROJECTS = st.builds(
    progress,
    st.sampled_from(["a:unit", "語語語語語語語語語語語語:unit", "long" * 30]),
    st.sampled_from([0, 1, 34, 35, 700, 3000]),
    st.integers(0, 1),
    st.sampled_from(["pending", "running", "passed", "over-budget"]),
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(PROJECTS, min_size=1, max_size=9), st.integers(24, 200), st.integers(0, 50))
def test_the_cards_fit_any_screen(projects, columns, rows):
    heatmap = Heatmap(Terminal(io.StringIO()), projects)

    live, final = heatmap.live(columns, rows), heatmap.final(columns, rows)

    assert len(live) <= rows and all(width_of(line) <= columns for line in live + final)
    assert len({width_of(card) for line in final for card in re.findall("╭.*?╮", line)}) == 1


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(PROJECTS, min_size=1, max_size=9), st.integers(24, 200), st.integers(0, 50))
def test_no_scale_hides_a_failure(projects, columns, rows):
    lines = Heatmap(Terminal(io.StringIO()), projects).final(columns, rows)

    inside = "".join(line for line in lines if line.startswith("│"))
    assert inside.count("✖") == sum(project.counts.failed for project in projects)


def test_a_terminal_without_unicode_gets_ascii():
    terminal = Terminal(io.TextIOWrapper(io.BytesIO(), encoding="ascii"))

    lines = Heatmap(terminal, [progress("a:unit", 2, 1, "failed")]).final(40, 10)

    assert all(map(str.isascii, lines)) and lines[2].startswith("| ##X ")


def test_a_long_domain_gives_way_to_the_level():
    projects = [ProjectProgress(f"object-layer-with-a-long-name:{level}") for level in ("unit", "e2e")]

    text = "\n".join(Heatmap(Terminal(io.StringIO()), projects).final(39, 24))

    assert re.findall(r"╭ object-layer\S*…:(\w+) ", text) == ["unit", "e2e"]
