import os
import shutil
import socket
import sys

import pytest
import yaml

from support.cluster.plane import kubeconfig, programs
from support.workspace import BIN, Done
from tiercel.commands import invoke

JOB = ("--job", "--image", "shop:1")


@pytest.fixture
def closed_port():
    """Held, so that nothing else can answer on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def alone(tmp_path, closed_port):
    """Variables under which there is no kubectl."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    return kubeconfig(tmp_path / "config", closed_port) | {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{BIN}"}


def test_dry_run_prints_a_job_whose_command_means_the_same_in_another_checkout(workspace, alone):
    workspace.add_test("shop:unit", "pass")
    given = ["test_1.py::test_a", "-k", "a or $(B)", "-vv", "--no-coverage", "--retries=2", "--junit=x", "--shards=3"]
    variables = alone | {"AI_AGENT": "some", "TIERCEL_FOOTPRINT": "ci"}

    run = workspace.tiercel("test", *JOB, "--dry-run", *given, "--", "-m", "y", cwd="tests/shop/unit", env=variables)

    job = yaml.safe_load(run.stdout)["spec"]
    pod = job["template"]["spec"]
    assert (job["completions"], job["backoffLimitPerIndex"], "backoffLimit" in job) == (3, 0, False)
    assert pod["restartPolicy"] == "Never"
    assert pod["containers"][0]["command"] == [
        *("tiercel", "test", "./tests/shop/unit/test_1.py::test_a", "--outbox", "/tiercel-outbox"),
        *("--index=$(JOB_COMPLETION_INDEX)/3", "--itc", "--footprint=ci", "--no-coverage", "--grep=a or $$(B)"),
        *("--retries=2", "--verbose", "--verbose", "--", "-m", "y"),
    ]
    assert run.folder is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--job"], "--job needs --image"),
        ([*JOB, "--pending-timeout", "0"], "--pending-timeout must be a number of minutes above 0"),
        (["--shards", "2"], "--shards needs --job"),
        (["--dry-run"], "--dry-run needs --dashboard or --job"),
        (["--namespace", "a"], "--namespace needs"),
        ([*JOB, "--deploy-list", "a"], "--job cannot go with --deploy-list"),
        ([*JOB, "--watch"], "--watch cannot go with --job"),
        ([*JOB, "--shard", "1/2"], "--job cannot go with --shard"),
        ([*JOB, "--dry-run", "--itc"], "--dry-run cannot go with --itc"),
        ([*JOB, "--", "--pdb"], "cannot show tests that run in a pod"),
        ([*JOB, "--namespace=--all"], '--namespace names "--all"'),
        (["--job", "--image", "a b"], '--image is "a b"'),
        (["--deploy-list", "web,-A"], '--deploy-list names "-A"'),
        (["--deploy-list", ","], "names no deployment"),
        (["--dashboard", "--host", "https://shop.test"], '--host names "https://shop.test"'),
        (["--dashboard", "unit"], "--dashboard alone runs no test"),
        (JOB, "kubectl is not on PATH"),
        (["--deploy-list", "web"], "kubectl is not on PATH"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(workspace, alone, monkeypatch, capsys, arguments, words):
    workspace.add_test("shop:unit", "pass")
    monkeypatch.chdir(workspace.root)
    for name, value in alone.items():
        monkeypatch.setenv(name, value)

    run = Done(workspace, invoke(["test", *arguments]), *capsys.readouterr())

    assert run.is_refusal(words) and run.folder is None


@pytest.mark.slow
def test_itc_runs_here_and_loads_nothing_of_the_cluster(workspace, alone):
    workspace.add_test("shop:unit", "pass")
    script = (
        "import sys; from tiercel.commands import invoke; code = invoke(sys.argv[1:]); print(*sys.modules); exit(code)"
    )

    run = workspace.run(sys.executable, "-c", script, "test", *JOB, "--itc", "--env", "current", env=alone)

    assert (run.exit_code, run.statuses) == (0, {"shop:unit": "passed"})
    assert not {"tiercel.kubernetes", "yaml", "tarfile"} & set(run.last_line.split())


@pytest.mark.slow
def test_an_unreachable_cluster_is_one_message(workspace, alone, closed_port):
    workspace.add_test("shop:unit", "pass")
    variables = alone | {"PATH": f"{alone['PATH']}{os.pathsep}{programs()}"}

    for arguments in (JOB, ["--deploy-list", "web"], ["--dashboard"]):
        run = workspace.tiercel("test", *arguments, env=variables)

        assert run.is_refusal('context "test" cannot be reached', f"127.0.0.1:{closed_port}")
        assert len(run.stderr.splitlines()) == 1


def test_without_a_context_kubectl_is_not_left_to_guess_an_address(workspace, alone, closed_port, tmp_path):
    workspace.add_test("shop:unit", "pass")
    kubeconfig(tmp_path / "config", closed_port, current="")
    # It only reads its file: were Tiercel to ask for more, no connection would be made.
    (tmp_path / "bin/kubectl").write_text(f'#!/bin/sh\n[ "$1" = config ] && exec "{programs()}/kubectl" "$@"\n')
    (tmp_path / "bin/kubectl").chmod(0o755)

    assert workspace.tiercel("test", *JOB, env=alone).is_refusal("kubectl has no current context")
