import sqlite3
from contextlib import closing

from underpost.cluster import Cluster


def test_the_replicas_of_an_application_take_turns(cluster):
    for app, port in [("game", 7001), ("shop", 7002), ("game", 7003)]:
        cluster.join(app, port)

    assert [cluster.pick("game") for _ in range(3)] == [7001, 7003, 7001]


def test_membership_survives_a_restart(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cluster.db")) as db:
        Cluster(db).join("game", 7001)

    with closing(sqlite3.connect(tmp_path / "cluster.db")) as db:
        assert Cluster(db).pick("game") == 7001
