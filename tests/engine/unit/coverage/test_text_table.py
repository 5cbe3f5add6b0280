from coverage.results import Numbers

from tiercel.agent.analyst.values import Settings
from tiercel.coverage.reports.text import Row, table


def test_no_percentage_is_rounded_up_and_no_name_reaches_the_terminal_raw():
    numbers = Numbers(n_statements=200, n_missing=41)

    assert table([Row("\x1b[2Ja.py", numbers, "")], numbers, Settings()).splitlines() == [
        "Name       Stmts   Miss   Branch   BrPart   Cover",
        "-------------------------------------------------",
        "?[2Ja.py     200     41        0        0     79%",
        "-------------------------------------------------",
        "TOTAL        200     41        0        0     79%",
    ]
