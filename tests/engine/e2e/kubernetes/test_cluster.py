"""Against a real control plane and the real kubectl, as a user with only the manual's permissions."""

import json
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from support.cluster import plane as planes
from support.cluster.injector import injecting
from support.cluster.kubelet import Kubelet
from support.cluster.site import Site
from support.workspace import wait_until

pytestmark = pytest.mark.slow
QUICK = ("--env", "current")
DASHBOARD_IMAGE = "frankescobar/allure-docker-service:2.27.0"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        plane = planes.ControlPlane(folder)
        stack.callback(plane.stop)
        plane.start()
        plane.kubectl("apply", "--filename", Path(planes.__file__).with_name("httpproxy.yaml"))
        kubelet = Kubelet(plane, folder / "node")
        kubelet.start()
        stack.callback(kubelet.stop)
        yield plane, kubelet


@pytest.fixture
def site(cluster, workspace, tmp_path):
    workspace.write("pytest.ini", "[pytest]\naddopts = -p no:schemathesis")  # it is in the image, and needs one session
    made = Site(*cluster, workspace, tmp_path)
    yield made
    made.clear()
    assert made.kubelet.errors == []


def messages(run):
    return "\n".join(failure["message"] for failure in run.json["failures"])


def test_a_job_gives_the_verdict_and_report_of_a_local_run_whatever_its_tests_print(site, workspace):
    site.grant("tiercel-job")
    workspace.add_test("shop:unit", "assert checkout() == 'paid'", "print('\\ntiercel-parcel 1 0 ' + '0' * 64)")
    workspace.add_test("shop:e2e", "assert discount(True) == 10")
    workspace.table("[tool.tiercel.gates]\nstatements = 80")
    workspace.table('[tool.tiercel.projects."shop:e2e".env.variants.old]\nset = { AGE = "old" }')
    cell = ("--variant", "old")
    workspace.commit()
    site.kubelet.server.cuts = 1

    run = site.test("--job", "--image", site.build(), "--json", "--junit", "out.xml", *cell)

    assert (run.exit_code, run.json["cases"]["passed"]) == (0, 3)
    assert site.kubelet.server.cuts == 0  # the first transfer lost its end, and was made again
    assert "PASS" in run.stderr and "test_2.py::test_a" in run.stderr
    assert workspace.read("out.xml").count("<testcase") == 3
    assert site.ended_job()["status"]["succeeded"] == 1
    assert not list(workspace.root.glob(".tiercel/pods/*"))
    remote = workspace.coverage()
    local = workspace.tiercel("test", "--json", "--fresh", *cell)
    assert workspace.coverage() == remote
    assert [run.json[key] for key in ("coverage", "gates", "suites")] == [
        local.json[key] for key in ("coverage", "gates", "suites")
    ]


def test_a_failed_shard_neither_cancels_nor_retries_the_others_which_wait_for_room(site, workspace):
    site.grant("tiercel-job")
    site.demand("1")  # two pods at a time
    files = [
        workspace.add_test("shop:unit", "assert checkout() == 'free'"),
        workspace.add_test("shop:unit", "time.sleep(3); assert discount(True)"),
        workspace.add_test("shop:unit", "assert not discount(False)"),
    ]
    recorded = {str(file.relative_to(workspace.root)): 9000 - 1000 * place for place, file in enumerate(files)}
    workspace.write(".tiercel/durations.json", json.dumps({"format": 1, "milliseconds": {"shop:unit": recorded}}))

    run = site.test("--job", "--image", site.build(), "--shards", 3, "--json", "--pending-timeout", 0.2, *QUICK)

    assert (run.exit_code, run.json["cases"]["passed"], run.json["cases"]["failed"]) == (1, 2, 1)
    assert [failure["id"] for failure in run.json["failures"]] == ["tests/shop/unit/test_1.py::test_a"]
    assert run.json["coverage"]["statements"] == {"covered": 6, "total": 6}
    assert "Insufficient cpu" in run.stderr and "balanced by the recorded durations" in run.stderr
    status = site.ended_job()["status"]
    assert (status["failedIndexes"], status["completedIndexes"], len(site.pods())) == ("0", "1,2", 3)


def test_each_pod_makes_the_generated_source_that_its_image_and_this_checkout_lack(site, workspace):
    site.grant("tiercel-job")
    workspace.table('needs = ["gen"]')
    script = "cp rates.in src/shop/rates.py; echo $$ > stamp"
    workspace.add_task("gen", script, outputs=["src/shop/rates.py", "stamp"])
    workspace.write("rates.in", "def rate(high):\n    if high:\n        return 19\n    return 7\n")
    for high in (True, False):
        workspace.add_test("shop:unit", f"from shop.rates import rate; assert rate({high})")
    workspace.commit()

    run = site.test("--job", "--image", site.build(), "--shards", 2, "--json", *QUICK)

    assert (run.exit_code, run.tasks, run.json["cases"]["passed"]) == (0, {"gen": "ran"}, 2)
    assert workspace.coverage("src/shop/rates.py")["executed_lines"] == [1, 2, 3, 4]


def test_a_shard_that_dies_is_named_and_the_other_still_counts(site, workspace):
    site.grant("tiercel-job")
    hang = "Path('hanging').touch(); time.sleep(60)"
    workspace.add_test("shop:unit", hang)
    workspace.add_test("shop:unit", "pass")
    started = site.start("--job", "--image", site.build(), "--shards", 2, "--json", *QUICK)

    pods = site.kubelet.pods
    pod = wait_until(lambda: next((pod for pod in [*pods.values()] if (pod.folder / "tests/hanging").exists()), None))
    pod.processes["tests"].kill()
    run = started.wait()

    assert (run.exit_code, run.json["cases"]["passed"], run.json["coverage"]) == (1, 1, None)
    assert f"{pod.metadata['name']} ended with exit code 137, and left no results" in messages(run)


@pytest.mark.parametrize(("what", "code", "words"), [("pod", 1, "EvictionByEvictionAPI"), ("job", 2, "was deleted")])
def test_an_evicted_pod_or_a_deleted_job_ends_the_wait(site, workspace, what, code, words):
    site.grant("tiercel-job")
    workspace.add_test("shop:unit", "time.sleep(60)")
    started = site.start("--job", "--image", site.build(), *QUICK)
    while "|" not in (line := started.process.stdout.readline()):
        assert line

    if what == "pod":
        name = site.pods()[0]["metadata"]["name"]
        site.kubectl(
            "patch",
            "pod",
            name,
            "--type=json",
            '--patch=[{"op": "add", "path": "/metadata/finalizers/-", "value": "test/slow-node"}]',
        )
        site.create(
            f"pods/{name}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        )
    else:
        site.kubectl("delete", "jobs", "--all", "--wait=false")
    run = started.wait()

    if what == "pod":
        site.kubectl("patch", "pod", name, "--type=merge", '--patch={"metadata": {"finalizers": null}}')
    assert run.exit_code == code and words in run.stderr
    assert site.jobs() == {}


def test_results_larger_than_a_log_come_back_whole_but_not_as_green_for_other_code(site, workspace):
    site.grant("tiercel-job")
    noise = "print(base64.encodebytes(os.urandom(12 << 20)).decode())"
    workspace.add_file("shop:unit", f"import base64\ndef test_a(capfd):\n    with capfd.disabled():\n        {noise}\n")
    workspace.commit()
    image = site.build()
    workspace.write("src/shop/__init__.py", "def checkout():\n    return 'free'\n")

    run = site.test("--job", "--image", image, "--json", "--view", "summary", *QUICK)

    assert (run.exit_code, run.json["coverage"]) == (1, None)
    assert "other code than this checkout: src/shop/__init__.py differs" in messages(run)
    assert not (workspace.root / "coverage/all").exists()
    (log,) = workspace.root.glob(".tiercel/pods/*/shard-1/logs/batch-001.log")
    assert log.stat().st_size > 16 << 20


def test_what_keeps_a_pod_from_starting_ends_the_wait_with_its_cause(site, workspace):
    workspace.add_test("shop:unit", "pass")
    job = ("--job", "--pending-timeout", 0.02, "--image")
    assert site.test(*job, "absent").is_refusal("forbidden", "jobs")
    site.grant("tiercel-job")

    unpulled = site.test(*job, "absent", "--shards", 2)
    assert unpulled.is_refusal("image cannot be pulled", "ImagePullBackOff", '"absent"')
    site.demand("3")
    assert site.test(*job, site.build()).is_refusal("cannot be placed", "Insufficient cpu")
    site.kubectl("label", "namespace", site.namespace, "pod-security.kubernetes.io/enforce=restricted")
    assert site.test(*job, "absent").is_refusal("cannot make a pod", "violates PodSecurity")
    assert site.jobs() == {}


def wait_for_line(started, words):
    assert any(words in line for line in started.process.stdout)


def test_a_job_outlasts_a_failed_pull_and_a_slow_second_one(site, workspace):
    site.grant("tiercel-job")
    workspace.add_test("shop:unit", "pass")
    image, images = site.build(), site.kubelet.images
    folder, images[image] = images[image], {"reason": "ErrImagePull", "message": "429 Too Many Requests"}
    started = site.start("--job", "--image", image, "--pending-timeout", 0.05, *QUICK)
    wait_for_line(started, "429 Too Many Requests")

    # While a kubelet pulls again, only its events tell: the container keeps the state that it had.
    site.event(site.pods()[0], "Pulling")
    images[image] = {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}
    time.sleep(5)
    images[image] = folder

    run = started.wait()
    assert run.exit_code == 0 and run.last_line.startswith("1 passed")


def test_a_pull_that_never_succeeds_ends_with_the_registrys_answer(site, workspace):
    site.grant("tiercel-job")
    workspace.add_test("shop:unit", "pass")
    site.kubelet.images["Odd"] = {"reason": "InvalidImageName", "message": "must be lowercase"}
    assert site.test("--job", "--image", "Odd", "--pending-timeout", 60).is_refusal("must be lowercase")

    site.kubelet.images["private"] = {"reason": "ErrImagePull", "message": "401 Unauthorized"}
    started = site.start("--job", "--image", "private", "--pending-timeout", 0.05)
    wait_for_line(started, "401 Unauthorized")
    del site.kubelet.images["private"]

    assert started.wait().is_refusal("image cannot be pulled", "401 Unauthorized")
    assert site.jobs() == {}


def test_pods_with_injected_sidecars_make_room_for_later_shards_and_do_not_stay(site, workspace):
    site.grant("tiercel-job")
    site.demand("1")  # one pod at a time
    for _ in range(2):
        workspace.add_test("shop:unit", "pass")
    image = site.build()
    sidecars = [{"name": "mesh", "image": image}, {"name": "unpulled", "image": "absent"}]

    with injecting(site, containers=sidecars):
        run = site.test("--job", "--image", image, "--shards", 2, "--json", *QUICK)

    assert (run.exit_code, run.json["cases"]["passed"]) == (0, 2) and "test_2.py::test_a" in run.stderr
    assert "Insufficient cpu" in run.stderr
    assert sum(namespace == site.namespace for namespace, _ in site.kubelet.pods) == 2  # none was replaced
    wait_until(lambda: not site.pods() and not site.jobs())


def test_an_injected_init_container_is_named_if_it_holds_the_pod_and_a_native_sidecar_holds_none(site, workspace):
    site.grant("tiercel-job")
    workspace.add_test("shop:unit", "pass")
    image = site.build()
    job = ("--job", "--image", image, "--pending-timeout", 0.02, *QUICK)

    with injecting(site, initContainers=[{"name": "vault", "image": image}]):
        assert site.test(*job).is_refusal("init container vault")
    with injecting(site, initContainers=[{"name": "vault", "image": "absent"}]):
        assert site.test(*job).is_refusal("image cannot be pulled", '"absent"')
    with injecting(site, initContainers=[{"name": "mesh", "image": image, "restartPolicy": "Always"}]):
        assert site.test(*job).exit_code == 0

    assert site.ended_job()["status"]["succeeded"] == 1


def test_deploy_list_runs_in_the_application_and_not_in_a_sidecar_that_comes_first(site, workspace, tmp_path):
    site.grant("tiercel-deploy-list")
    workspace.add_test("shop:unit", "pass")
    (tmp_path / "proxy").mkdir()
    site.kubelet.images["proxy"] = tmp_path / "proxy"
    with injecting(site, containers=[{"name": "mesh", "image": "proxy"}]):
        site.deploy("web", site.build(), 1)

    run = site.test("--deploy-list", "web", "--json", *QUICK)

    assert (run.exit_code, run.json["cases"]["passed"]) == (0, 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_removes_this_runs_job_and_no_other(site, workspace, number):
    site.grant("tiercel-job")
    workspace.add_test("shop:unit", "time.sleep(60)")
    site.apply(workspace.tiercel("test", "--job", "--image", "absent", "--dry-run", env=site.env).stdout)
    others = set(site.jobs())
    started = site.start("--job", "--image", site.build(), *QUICK)
    wait_until(lambda: any(pod["status"]["phase"] == "Running" for pod in site.pods()))

    started.process.send_signal(number)

    assert started.wait().exit_code == 128 + number
    assert set(site.jobs()) == others
    wait_until(lambda: [pod["metadata"]["labels"]["job-name"] for pod in site.pods()] == [*others])


def test_the_server_accepts_each_printed_manifest_twice_and_reads_the_text_that_was_given(site, workspace):
    odd = workspace.add_file("shop:unit", "def test_a(): pass", "test_é, $(HOSTNAME) #1.py")
    workspace.add_test("shop:integration:Pay_Ments", "pass")
    texts = ["y", "1e3", "0o7", "null", "a: b\n- c", "$(HOSTNAME) $$", "\x85\u2028😀", "<<", "", "--itc"]
    selections = [[], ["shop:unit,shop:integration"], ["1"], [f"{odd}::test_a[{'x' * 300}]"], ["unit", "--", *texts]]
    printed = [
        site.test("--job", "--image", "n", "--dry-run", "--shards", 1 + 999 * (place == 3), *selection).stdout
        for place, selection in enumerate(selections)
    ]
    printed.append(site.test("--dashboard", "--host", "1e3", "--namespace", site.namespace, "--dry-run").stdout)
    site.kubectl("create", "quota", "none", "--hard=pods=0")  # the Jobs are accepted, and make no pod

    first, second = site.apply("".join(printed)), site.apply("".join(printed))

    assert first.count(" created\n") == 9 == second.count(" unchanged\n") + second.count(" configured\n")
    for manifest in map(yaml.safe_load, printed[:-1]):
        stored = site.jobs()[manifest["metadata"]["name"]]
        commands = [job["spec"]["template"]["spec"]["containers"][0]["command"] for job in (manifest, stored)]
        assert commands[0] == commands[1]
    assert commands[1][-len(texts) :] == [text.replace("$", "$$") for text in texts]


def test_deploy_list_runs_in_each_running_pod_and_one_failed_or_none_fails_it(site, workspace):
    site.grant("tiercel-deploy-list")
    workspace.add_test("shop:unit", "assert checkout()", "assert not Path('.unwell').exists()")
    image = site.build()
    first, second = site.deploy("web", image, 2)
    site.deploy("canary", image, 1, {"app": "web", "track": "canary"})
    site.deploy("stuck", "absent", 1)

    run = site.test("--deploy-list", "web", "--json", *QUICK)
    assert (run.exit_code, run.json["cases"]["passed"]) == (0, 4)
    assert first in run.stderr and second in run.stderr and "canary" not in run.stderr
    assert workspace.report()["verdict"] == "passed"
    home = site.kubelet.pods[site.namespace, second].folder / "app"
    assert not list(home.glob(".tiercel/outbox*"))

    (home / ".unwell").touch()
    run = site.test("--deploy-list", "web", "--json", *QUICK)
    assert (run.exit_code, run.json["cases"]["failed"]) == (1, 1)
    assert second in messages(run) and first not in messages(run)

    one_case = ("test_1.py::test_a", "--no-coverage")
    run = site.test(*one_case, "--deploy-list", "canary,stuck", "--json", *QUICK, cwd="tests/shop/unit")
    assert (run.exit_code, run.json["cases"]["passed"], len(run.json["failures"])) == (1, 1, 1)
    assert "stuck: It has no running pod" in messages(run)
    run = site.test("--deploy-list", "wbe", "--json")
    assert (run.exit_code, run.json["result"]) == (1, "failed") and "no such deployment" in messages(run)


def test_an_interrupt_ends_the_run_in_a_deployments_pod_and_leaves_the_pod(site, workspace):
    site.grant("tiercel-deploy-list")
    workspace.add_test("shop:unit", "Path('hanging').touch(); time.sleep(60)")
    (name,) = site.deploy("web", site.build(), 1)
    pod = site.kubelet.pods[site.namespace, name]
    started = site.start("--deploy-list", "web", *QUICK)
    wait_until((pod.folder / "app/hanging").exists)

    started.process.send_signal(signal.SIGINT)

    assert started.wait().exit_code == 130
    assert pod.execs[0].wait(20) == 143
    assert not list(pod.folder.glob("app/.tiercel/outbox*"))
    assert [pod["status"]["phase"] for pod in site.pods()] == ["Running"]


def test_the_dashboard_joins_its_hosts_proxy_once_and_its_claim_holds_the_last_run(site, workspace, tmp_path):
    site.grant("tiercel-job", "tiercel-deploy-list", "tiercel-dashboard")
    workspace.add_test("shop:unit", "pass", "pass")
    (tmp_path / "allure").mkdir()
    site.kubelet.images[DASHBOARD_IMAGE] = tmp_path / "allure"
    volume = {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": str(tmp_path)}}
    volume["claimRef"] = {"namespace": site.namespace, "name": "tiercel-allure"}
    site.plane.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": site.namespace}, "spec": volume})
    own = {"virtualhost": {"fqdn": "shop.test"}, "includes": [{"name": "blog", "conditions": [{"prefix": "/blog"}]}]}
    root = {"apiVersion": "projectcontour.io/v1", "kind": "HTTPProxy", "metadata": {"name": "shop"}, "spec": own}
    site.apply(root)
    assert site.test("--dashboard", "--host", "shop.test").is_refusal("without a certificate")
    assert site.get("services")["items"] == []
    own["virtualhost"]["tls"] = {"secretName": "shop-tls"}
    site.apply(root)

    applied = site.test("--dashboard", "--host", "shop.test")
    assert applied.exit_code == 0 and "NodePort 32350 has no login" in applied.stderr
    claim = site.kubelet.claim(site.namespace, "tiercel-allure")
    (claim / "history").mkdir(parents=True)
    (claim / "old-result.json").write_text("{}")
    run = site.test("--dashboard", "--host", "shop.test", "--job", "--image", site.build(), "--allure", *QUICK)

    assert run.exit_code == 0
    ours = {"name": "tiercel-allure", "namespace": site.namespace, "conditions": [{"prefix": "/allure"}]}
    assert site.get("httpproxies/shop", "projectcontour.io/v1")["spec"] == own | {"includes": [*own["includes"], ours]}
    assert site.get("services/tiercel-allure")["spec"]["ports"][0]["nodePort"] == 32350
    results = [json.loads(path.read_text()) for path in claim.glob("*-result.json")]
    assert sorted((case["name"], case["status"]) for case in results) == [("test_a", "passed"), ("test_b", "passed")]
    assert [path.name for path in claim.iterdir() if path.is_dir()] == ["history"]
