from pathlib import Path

from tiercel.config.schema import Service
from tiercel.services.settings import Settings, search_path


def test_a_secret_may_be_passed_on_under_its_own_name_or_come_from_a_required_service(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN", "from outside")
    service = Service(ready=1, env={"OWN": "{OWN}", "BOTH": "{OWN}, {THEIRS}"}, secrets=("OWN", "THEIRS"))

    found = Settings(service, "run", tmp_path, {"THEIRS": "inherited"}, set()).env

    assert found == {"OWN": "from outside", "THEIRS": "inherited", "BOTH": "from outside, inherited"}


def test_the_path_keeps_the_configured_order_and_prefers_the_highest_version(tmp_path):
    for name in ("own", "db-9.6", "db-16"):
        (tmp_path / name).mkdir()

    assert [Path(folder).name for folder in search_path(tmp_path, ["own", "db-*"])] == ["own", "db-16", "db-9.6"]
