import json
from types import SimpleNamespace

import pytest

from support.midnight import wait_out_midnight
from support.services.manual import COUNTER, requiring, with_counter
from support.workspace import Workspace

SECRET = "Zq7'Xw\"9\\Kv&é4Jm2<Pd8Rt5Hy3Bn6Lc1Fg0SaUeQi"
PARTS = [SECRET[at : at + 6] for at in range(12, len(SECRET) - 5)] + ["Zq7'X"]
"""Whatever the escaping, any long remnant has one of these."""
LEAKS = """
import base64, json, warnings
TOKEN = os.environ["TOKEN"]

def test_prints(record_property, capfd):
    print(TOKEN, repr(TOKEN), json.dumps({"a": json.dumps(TOKEN)}), TOKEN.encode())
    record_property("token", TOKEN)
    warnings.warn(TOKEN)
    with capfd.disabled():
        for part in (TOKEN[:20], TOKEN[20:]):
            os.write(2, part.encode())
            time.sleep(0.1)
    subprocess.run([sys.executable, "-c", "pass", TOKEN])
    subprocess.run([sys.executable, "-c", "pass", TOKEN], env={k: v for k, v in os.environ.items() if v != TOKEN})
    raise ValueError(TOKEN)

def test_shortened():
    assert TOKEN == TOKEN[:-3] + "other"

def test_clipped():
    print("." * 7985 + TOKEN + "-" * 20000 + TOKEN + "-" * 7985)
    raise ValueError("-" * 470 + TOKEN + "-" * 2000)

@pytest.mark.parametrize("value", [TOKEN, TOKEN[:-1], "plain"])
def test_id(value):
    assert value == "plain"

def test_skips():
    pytest.skip(TOKEN)
"""
DELEGATE = """
import os, sys
from xml.sax.saxutils import quoteattr
print(token := os.environ["TOKEN"])
case = f"<testcase name={quoteattr(token)}><failure message={quoteattr(token)}/></testcase>"
open(sys.argv[1], "w", encoding="utf-16").write(f"<testsuite>{case}</testsuite>")
"""


def leaks(workspace, *runs):
    written = {name: data for name, data in workspace.contents(".").items() if not name.startswith(".tiercel/envs")}
    written |= {f"run {number}": run.text.encode() for number, run in enumerate(runs)}
    forms = [part.encode(encoding) for part in PARTS for encoding in ("utf-8", "utf-16-le")]
    return [name for name, data in written.items() if any(form in data for form in forms)]


@pytest.fixture
def guarded(workspace):
    with_counter(workspace, COUNTER + 'secrets = ["TOKEN"]')
    return workspace


@pytest.fixture(scope="module")
def leaky(shop_root):
    """What two runs leave, whose tests, delegate and check give the secret away in every way that they can."""
    wait_out_midnight(30)
    guarded = Workspace(shop_root).as_shop()
    with_counter(guarded, COUNTER + 'secrets = ["TOKEN"]')
    guarded.add_file("shop:integration", LEAKS)
    requiring(guarded, "counter", "shop:integration")
    passes = "@pytest.mark.parametrize('token', [os.environ['TOKEN']])\ndef test_kept(token): pass"
    guarded.add_file("shop:unit", passes)
    guarded.add_test("shop:unit", "assert not os.path.exists(token := os.environ['TOKEN']) and not os.getenv(token)")
    guarded.add_test("shop:e2e", "print(os.environ['TOKEN'], flush=True); os._exit(3)")
    guarded.write("web.py", DELEGATE)
    guarded.table("""
        [tool.tiercel.projects."web:e2e".delegate]
        command = ["python", "web.py", "{junit}"]
        [tool.tiercel.checks.lint]
        command = ["sh", "-c", "printenv TOKEN; false"]
    """)

    run = guarded.tiercel("test", "--json", "--allure", env={"TOKEN": SECRET})
    again = guarded.tiercel("test", "unit", "--json", env={"TOKEN": SECRET})
    assert guarded.end_survivors() == []
    return SimpleNamespace(
        run=run,
        again=again,
        leaks=leaks(guarded, run, again),
        outcomes=run.outcomes,
        statuses=run.statuses,
        allure=guarded.contents("allure-results"),
        service_log=(run.folder / "logs/service-counter.log").read_text(),
    )


def test_a_secret_reaches_no_file_and_no_output(leaky):
    assert leaky.leaks == []


def test_masking_leaves_a_failure_a_failure(leaky):
    assert leaky.statuses["shop:integration"] == leaky.statuses["web:e2e"] == "failed"


def test_reports_show_a_mask_where_the_secret_was(leaky):
    assert "ValueError: ***" in json.dumps(leaky.run.json)
    assert any(b"ValueError: ***" in data for data in leaky.allure.values())
    assert "counter is up with ***" in leaky.service_log


def test_ids_that_are_equal_once_masked_stay_apart(leaky):
    names = ("test_id[***]", "test_id[***]-2", "test_id[plain]")

    assert [leaky.outcomes[name] for name in names] == ["failure", "failure", "passed"]


def test_only_a_file_that_looks_up_a_secret_as_a_name_is_not_cached(leaky):
    assert (leaky.again.json["cases"]["passed"], leaky.again.json["cases"]["cached"]) == (2, 1)


def test_live_output_is_masked_and_a_masked_id_selects_its_test(guarded):
    file = guarded.add_file("shop:unit", LEAKS).relative_to(guarded.root)
    chosen = [f"{file}::test_prints", f"{file}::test_id[***]"]

    run = guarded.tiercel("test", *chosen, "--no-capture", "-vvv", env={"TOKEN": SECRET})

    assert run.last_line.startswith("0 passed, 2 failed")
    assert "*** '***'" in run.stdout and leaks(guarded, run) == []


def test_a_secret_among_the_arguments_is_refused(guarded):
    guarded.add_test("shop:unit", "pass")

    run = guarded.tiercel("test", "--", f"--password={SECRET}", env={"TOKEN": SECRET})

    assert run.is_refusal("holds the secret TOKEN") and leaks(guarded, run) == []


def test_a_service_cannot_log_the_secret_of_a_later_one(workspace):
    with_counter(workspace)
    workspace.table("""
        [tool.tiercel.services.front]
        requires = ["counter"]
        command = ["sleep", "60"]
        ready = ["true"]
        env = { MADE = "{random}" }
        secrets = ["MADE"]
    """)
    workspace.add_test("shop:unit", "from ask import ask; ask(os.environ['MADE'])")
    requiring(workspace, "front", "shop:unit")

    run = workspace.tiercel("test", "--no-coverage")

    assert run.exit_code == 0 and "heard b'***'" in (run.folder / "logs/service-counter.log").read_text()


@pytest.mark.slow
def test_workers_mask_a_secret_that_the_run_made(workspace):
    table = COUNTER.replace('"{port}" }', '"{port}", TOKEN = "{SEED}-{random}" }')
    with_counter(workspace, table + 'secrets = ["SEED", "TOKEN"]')
    workspace.add_file("shop:unit", LEAKS + "\ndef test_keeps():\n    Path('../token').write_text(TOKEN)")
    requiring(workspace, "counter", "shop:unit")

    run = workspace.tiercel("test", "--footprint", "balanced", "-vv", env={"SEED": SECRET})

    made = (workspace.root / "../token").read_text().rpartition("-")[2]
    assert run.statuses == {"shop:unit": "failed"} and len(made) == 32
    assert leaks(workspace, run) == []
    assert not any(
        made[8:16].encode() in data for data in [run.text.encode(), *workspace.contents(".tiercel/runs").values()]
    )
