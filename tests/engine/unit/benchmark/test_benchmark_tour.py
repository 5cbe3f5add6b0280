import click

from tasks.benchmark.tour import monorepo
from tasks.benchmark.tour.stops import STOPS, YARDSTICKS
from tiercel.commands.cli import tiercel
from tiercel.graph.load import load


def commands(group, words="tiercel"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{words} {name}")
        elif not command.hidden:
            yield f"{words} {name}".replace("tiercel build", "build")


def test_every_command_is_timed_beside_something():
    assert [words for words in commands(tiercel) if not any(words in stop.line for stop in STOPS)] == []
    assert {stop.beside for stop in STOPS} == set(YARDSTICKS)


def test_a_generated_monorepo_has_its_stated_size(empty):
    for name, text in (*monorepo.generate(20, 1), ("pyproject.toml", monorepo.table(20, 1))):
        empty.write(name, text)

    assert len(list(empty.root.rglob("*.py"))) == 500
    assert len(load(empty.root).domains) == 20
