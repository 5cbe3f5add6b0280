"""A command is loaded only when it is typed, and help needs none of the extras."""

import sys

from tiercel.commands.cli import tiercel

LIST_MODULES = "import sys; from tiercel.commands import invoke; invoke(sys.argv[1:]); print(*sys.modules)"


def modules_loaded(workspace, *arguments):
    return set(workspace.run(sys.executable, "-c", LIST_MODULES, *arguments).last_line.split())


def test_only_the_typed_command_is_loaded(workspace):
    loaded = modules_loaded(workspace, "test", "--list")

    assert [name for name in tiercel.commands if f"tiercel.commands.{name}" in loaded] == ["test"]


def test_help_loads_every_command_and_none_of_their_work(workspace):
    loaded = modules_loaded(workspace, "--help")

    assert {f"tiercel.commands.{name}" for name in tiercel.commands} <= loaded
    assert loaded.isdisjoint({"tiercel.runner", "tiercel.site", "tiercel.sweep", "griffe", "schemathesis", "coverage"})


def test_a_mistyped_command_gets_the_nearest_name(workspace):
    assert workspace.tiercel("tset").is_refusal("No such command", "test")
