import pytest

from support.workspace import Workspace
from tiercel.config.load import load
from tiercel.errors import TiercelError

API = '[tool.tiercel.services.api]\ncommand = ["api"]\nready = "{port}"\n'
DB = "[tool.tiercel.services.db]\nready = 5432\n"
UNIT = '[tool.tiercel.projects."shop:unit"]\n'


def loaded(folder, table):
    workspace = Workspace(folder).as_shop()
    workspace.add_test("shop:unit", "pass")
    workspace.table(table)
    return load(workspace.root)


def test_a_project_needs_what_its_services_need_and_is_one_uncached_session(tmp_path):
    project = loaded(tmp_path, f'{API}requires = ["db"]\n{DB}{UNIT}sweep.service = "api"').projects["shop:unit"]

    assert (project.requires, project.isolation, project.cache) == (("db", "api"), "project", False)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f'{API}{UNIT}requires = ["apy"]', 'Did you mean "api"?'),
        (f'{API}{UNIT}requires = ["api"]\ncache = true', "cache cannot be true"),
        (f'{API}requires = ["api"]', "forms a cycle: api -> api"),
        (f'{API}secrets = ["not a name"]', "must hold names of variables"),
        (f'{API}domain = "shap"', 'Did you mean "shop"?'),
        (API.replace('"{port}"', '"redis-cli ping"'), "or a command as a list"),
        (API.replace('"{port}"', "70000"), "ready must be"),
        (API.replace('command = ["api"]', ""), "cannot choose its {port}"),
        (f'{DB}setup = [["a"]]', "does not apply to an external service"),
        (f'{API}env.A = "1"\n{DB}env.A = "2"\n{UNIT}requires = ["api", "db"]', "needs both"),
        (f'{UNIT}network = "none"', 'must be "any" or "loopback"'),
        (f'{UNIT}network = "loopback"\ndelegate.command = ["a"]', "does not apply to a delegated project"),
        (f'{API}{UNIT}sweep.service = "http://elsewhere.invalid"', "not one of the table's services"),
        (f'{API}{UNIT}sweep = {{ service = "api", schema = "http://elsewhere.invalid/a" }}', "a path on the service"),
        (f'{API}{UNIT}sweep = {{ service = "api", schema = "//elsewhere.invalid/a" }}', "a path on the service"),
        (f'{API}{UNIT}sweep = {{ service = "api", reset = "POST @elsewhere.invalid" }}', "a path on the service"),
        (f'{API}{UNIT}sweep = {{ service = "api", login.token = "a" }}', 'needs a "request"'),
        (f'{API}{UNIT}sweep = {{ service = "api", events = "gone.json" }}', "gone.json"),
    ],
)
def test_a_bad_configuration_is_refused(tmp_path, table, message):
    with pytest.raises(TiercelError) as raised:
        loaded(tmp_path, table)
    assert message in str(raised.value)
