import io
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tiercel.evidence.results import BatchResult, Case, PieceResult
from tiercel.output.heatmap import Heatmap
from tiercel.output.progress import ProjectProgress
from tiercel.output.terminal import Terminal, width_of


def track(name, size, failing, state):
    made = ProjectProgress(name)
    cases = [Case("x", "passed")] * size + [Case("x", "failed")] * failing
    if state != "pending":
        made.result = BatchResult(name, 1, "running", started=1.0)
        made.add(cases)
    if state not in ("pending", "running"):
        made.finish(BatchResult(name, 1, state, pieces=[PieceResult("x", state, cases=cases)]))
    return made


TRACKS = st.builds(
    track,
    st.sampled_from(["a:unit", "語語語語語語語語語語語語:unit", "long" * 30]),
    st.sampled_from([0, 1, 34, 35, 700, 3000]),
    st.booleans(),
    st.sampled_from(["pending", "running", "passed", "over-budget"]),
)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(TRACKS, min_size=1, max_size=9), st.integers(24, 200), st.integers(0, 50))
def test_the_cards_fit_any_screen_and_no_scale_hides_a_failure(tracks, columns, rows):
    heatmap = Heatmap(Terminal(io.StringIO()), tracks)

    live, whole = heatmap.live(columns, rows), heatmap.final(columns, rows)

    assert len(live) <= rows and all(width_of(line) <= columns for line in live + whole)
    inside = "".join(line for line in whole if line.startswith("│"))
    assert inside.count("✖") == sum(one.counts.failed for one in tracks)
    assert len({width_of(card) for line in whole for card in re.findall("╭.*?╮", line)}) == 1


def test_a_terminal_without_unicode_gets_ascii():
    terminal = Terminal(io.TextIOWrapper(io.BytesIO(), encoding="ascii"))

    lines = Heatmap(terminal, [track("a:unit", 2, True, "failed")]).final(40, 10)

    assert all(map(str.isascii, lines)) and lines[2].startswith("| ##X ")


def test_a_long_domain_gives_way_to_the_level():
    tracks = [ProjectProgress(f"object-layer-with-a-long-name:{level}") for level in ("unit", "e2e")]

    text = "\n".join(Heatmap(Terminal(io.StringIO()), tracks).final(39, 24))

    assert re.findall(r"╭ object-layer\S*…:(\w+) ", text) == ["unit", "e2e"]
