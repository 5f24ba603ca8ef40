"""The manifests run under real controllers."""

import json
import os
import re
import secrets
import shutil
import signal
from pathlib import Path

import pytest
from control_plane import ControlPlane, Namespace
from metrics_adapter import external_metrics
from models import bits
from namespaces import Network
from node import Node
from program import ROOT

pytestmark = pytest.mark.cluster

K8S = ROOT / "k8s"
TABLE = ROOT / "data/randhie.csv"
MODEL = ["--target=mdvis", "--family=poisson"]
THREADS = "--threads=2"  # The trainer's CPU limit.
STREAMED = ["--batch-rows=400", "--cache=0"]
ARGS = "/spec/template/spec/containers/0/args"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plane")
    with Network(folder, (4, 6)) as network:
        yield ControlPlane(network.add_host(), folder)


@pytest.fixture
def network(tmp_path, request):
    """Pods have IPv4, or the IP versions that a test names. Probes go to the first of them."""
    with Network(tmp_path, getattr(request, "param", (4,))) as network:
        yield network


@pytest.fixture
def namespace(request, network, tmp_path):
    if network.versions == (6,):
        plane = ControlPlane(network.add_host(), tmp_path)
    else:
        plane = request.getfixturevalue("plane")
    return Namespace(plane, f"test-{secrets.token_hex(4)}")


@pytest.fixture
def node(glmfeed, namespace, network, tmp_path):
    glmfeed.run("keygen", "keys")
    namespace.kubectl("create", "secret", "generic", "glmfeed-keys", "--from-file=keys")
    node = Node(namespace, network, tmp_path)
    yield node
    for pod in node.started.values():
        print(f"== {pod.name}\n{pod.log()[-2000:]}")


def apply(namespace, base, components=(), **args):
    """Applies an overlay that gives the trainer or the producer other args."""
    patches = [
        {
            "target": {"name": f"glmfeed-{role}", "group": "batch|apps"},
            "patch": json.dumps([{"op": "replace", "path": ARGS, "value": value}]),
        }
        for role, value in args.items()
    ]
    overlay = {
        "resources": [os.path.relpath(K8S / base)],
        "components": [os.path.relpath(K8S / "components" / name) for name in components],
        "patches": patches,
    }
    Path("kustomization.yaml").write_text(json.dumps(overlay))
    namespace.kubectl("apply", "-k", ".")


def complete(node, job="glmfeed-trainer"):
    assert node.until(lambda: node.namespace.job_outcome(job)) == "CompletionsReached"


def result(node, name="model.json"):
    return json.loads((node.claim("glmfeed-work") / name).read_text())


def serving(node):
    (trainer,) = node.until(lambda: node.ready("trainer"))
    return trainer


@pytest.mark.parametrize(
    "folder", ["base", *sorted(f"overlays/{path.name}" for path in K8S.glob("overlays/*"))]
)
def test_manifests_apply_without_warnings_and_their_pods_are_admitted(namespace, folder):
    namespace.kubectl("apply", "-k", K8S / folder)
    namespace.plane.until(lambda: namespace.pods("trainer") and namespace.pods("producer"))


def test_the_documented_overlay_and_the_reader_apply(namespace, tmp_path):
    (overlay,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)
    mine = shutil.copytree(K8S, tmp_path / "k8s") / "overlays/mine"
    mine.mkdir(exist_ok=True)
    (mine / "kustomization.yaml").write_text(overlay)
    namespace.kubectl("apply", "-k", mine)
    (trainer,) = namespace.plane.until(lambda: namespace.pods("trainer"))
    container = trainer["spec"]["containers"][0]
    assert (container["image"], container["args"][0]) == ("my-team/glmfeed:0.1.0", "claims/")
    namespace.kubectl("apply", "-f", K8S / "examples/reader.yaml")


def test_components_reach_every_pod_of_a_search(glmfeed, namespace):
    apply(namespace, "overlays/search", ["gpu", "s3", "volume"])
    found = json.loads(namespace.kubectl("get", "jobs,statefulsets", "-o", "json").stdout)["items"]
    pods = {item["metadata"]["name"]: item["spec"]["template"]["spec"] for item in found}
    for job in ("glmfeed-trainer", "glmfeed-merge"):
        assert pods[job]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert pods["glmfeed-producer"]["volumes"][-1]["name"] == "data"
    assert pods["glmfeed-producer"]["containers"][0]["args"] == ["--root=$(S3_ROOT)"]


@pytest.mark.parametrize("base", ["base", "overlays/search"])
def test_gpu_producers_each_take_a_gpu_and_the_trainer_none(glmfeed, namespace, base):
    apply(namespace, base, ["gpu-producers"])
    trainer, producer = (
        namespace.plane.until(lambda role=role: namespace.pods(role))[0]["spec"]
        for role in ("trainer", "producer")
    )
    assert "nvidia.com/gpu" in {toleration["key"] for toleration in producer["tolerations"]}
    (trainer,), (producer,) = trainer["containers"], producer["containers"]
    assert (trainer["image"], producer["image"]) == ("glmfeed:0.1.0", "glmfeed-cuda:0.1.0")
    assert producer["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert "nvidia.com/gpu" not in trainer["resources"]["limits"]
    assert trainer["command"][-2:] == ["--compute=producer", "--device=cuda"]


def test_a_producer_that_may_gain_privileges_is_refused(glmfeed, namespace):
    copy = shutil.copytree(K8S / "base", Path("base"))
    text = (copy / "producer.yaml").read_text()
    (copy / "producer.yaml").write_text(text.replace("Escalation: false", "Escalation: true"))
    assert "would violate PodSecurity" in namespace.kubectl("apply", "-k", copy, code=1).stderr


@pytest.mark.parametrize("network", [(4,), (6,), (6, 4)], indirect=True, ids=str)
def test_the_base_fits_the_demo_as_it_stands(glmfeed, namespace, node):
    namespace.kubectl("apply", "-k", K8S / "base")
    families = namespace.get("services/glmfeed-trainer")["spec"]["ipFamilies"]
    assert families == [f"IPv{version}" for version in namespace.plane.host.addresses]
    complete(node)
    assert bits(result(node)) == bits(glmfeed.fit(TABLE, *MODEL, THREADS))
    assert os.listdir(node.claim("glmfeed-work")) == ["model.json"]
    node.until(lambda: len(node.ready("producer")) == 2)  # Also with no trainer.
    assert all(producer.passes("livenessProbe") for producer in node.ready("producer"))


def test_scaling_and_losing_pods_leave_the_model_the_same(glmfeed, namespace, node):
    fit = [TABLE.name, *MODEL, *STREAMED]
    apply(namespace, "base", trainer=fit, producer=["--root=/data", "--delay=200ms"])
    trainer = serving(node)
    assert trainer.passes("livenessProbe")
    for count in (4, 2):
        namespace.kubectl("scale", "deployment", "glmfeed-producer", f"--replicas={count}")
        node.until(lambda count=count: len(node.ready("producer")) == count)
        node.until(lambda count=count: trainer.metric("glmfeed_producers") == count)

    lost = node.ready("producer")[0]
    namespace.request("DELETE", f"pods/{lost.name}")
    lost.signal(signal.SIGKILL)
    node.until(lambda: trainer.metric("glmfeed_passes_total") >= 2)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": trainer.name}}
    namespace.request("POST", f"pods/{trainer.name}/eviction", eviction)
    node.until(lambda: not trainer.is_ready)
    assert trainer.process.returncode == 143
    survivors = node.ready("producer")

    successor = serving(node)
    node.until(lambda: successor.metric("glmfeed_batches_total") > 0)
    assert any(producer.peer_ports(successor) for producer in survivors)
    apply(namespace, "base", trainer=fit)  # Rolls out producers without the delay.
    complete(node)
    assert "resuming" in successor.log() and "failed" not in namespace.job_status()
    assert bits(result(node)) == bits(glmfeed.fit(TABLE, *MODEL, *STREAMED, THREADS))


def test_bad_input_fails_the_job_without_another_try(namespace, node):
    apply(namespace, "base", trainer=[TABLE.name, "--target=absent"])
    assert node.until(namespace.job_outcome) == "PodFailurePolicy"
    (trainer,) = node.pods("trainer")
    assert trainer.process.returncode == 2 and "absent" in trainer.log()


def test_a_missing_gpu_uses_up_one_try(namespace, node):
    namespace.kubectl("apply", "-k", K8S / "overlays/gpu")
    status = node.until(lambda: (status := namespace.job_status()).get("failed") and status)
    trainer = node.pods("trainer")[0]
    assert trainer.process.returncode == 1 and "--device cuda" in trainer.log()
    assert not status.get("conditions")


def test_producers_without_their_gpus_fail_the_trainer_with_the_reason(namespace, node):
    namespace.kubectl("apply", "-k", K8S / "overlays/gpu-producers")
    node.until(lambda: namespace.job_status().get("failed"))
    trainer = node.pods("trainer")[0]
    assert trainer.process.returncode == 1
    assert re.search("producer .* failed.*--device cuda: no NVIDIA driver", trainer.log())


def test_policies_admit_the_feed_and_no_stranger(namespace, node):
    apply(namespace, "base", producer=["--root=/data", "--delay=10min"])
    trainer = serving(node)
    producer = node.until(lambda: node.ready("producer"))[0]
    node.until(lambda: {5555, 5557} <= set(producer.peer_ports(trainer)))
    for port in {5556, *producer.peer_ports(trainer)}:
        assert node.admits("Egress", producer.labels, trainer.labels, port)
        assert node.admits("Ingress", trainer.labels, producer.labels, port)
        assert not node.admits("Ingress", trainer.labels, {}, port)
        assert not node.admits("Egress", producer.labels, {}, port)


def test_producers_read_the_data_volume(glmfeed, namespace, node):
    claim = {"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}}
    body = {"metadata": {"name": "glmfeed-data"}, "spec": claim}
    namespace.request("POST", "persistentvolumeclaims", body)
    table = node.claim("glmfeed-data") / TABLE.name
    table.write_text("".join(TABLE.read_text().splitlines(keepends=True)[:5000]))
    namespace.kubectl("apply", "-k", K8S / "overlays/volume")
    complete(node)
    assert bits(result(node)) == bits(glmfeed.fit(table, *MODEL, THREADS))


def test_a_profile_leaves_its_report(namespace, node):
    apply(namespace, "overlays/profile", trainer=["synthetic:rows=1000,cols=20"])
    complete(node)
    report = result(node, "profile.json")
    assert (report["rows"], report["transport"]) == (1000, "tcp")
    assert json.loads(node.pods("trainer")[0].log().splitlines()[-1]) == report


def test_a_starved_trainer_is_given_another_producer(namespace, node):
    fit = [TABLE.name, *MODEL, *STREAMED]
    apply(namespace, "overlays/autoscaling", trainer=fit, producer=["--root=/data", "--delay=1s"])
    trainer = serving(node)
    node.until(lambda: trainer.metric("glmfeed_producers") == 1)
    with external_metrics(namespace, trainer):
        node.until(lambda: trainer.metric("glmfeed_producers") == 2)


@pytest.mark.parametrize("network", [(6, 4)], indirect=True, ids=str)
def test_merged_shards_give_the_model_of_one_search(glmfeed, namespace, node):
    namespace.kubectl("apply", "-k", K8S / "overlays/search")
    complete(node)
    assert len(node.pods("trainer")) == 3
    namespace.kubectl("patch", "job", "glmfeed-merge", "--patch", '{"spec": {"suspend": false}}')
    complete(node, "glmfeed-merge")
    assert bits(result(node)) == bits(glmfeed.tune(TABLE, *MODEL, "--l1-ratio=1", THREADS))
    assert [trial["status"] for trial in result(node)["trials"]] == ["done"] * 20


def test_a_search_with_another_number_of_shards_leaves_their_files_alone(glmfeed, namespace, node):
    shards = [node.folder / "glmfeed-work" / f"shard-{index}.json" for index in range(3)]
    shards[0].parent.mkdir()
    for index, shard in enumerate(shards):
        glmfeed.run("tune", TABLE, *MODEL, "--l1-ratio=1", f"--shard={index}/4", "-o", shard)
        shard.chmod(0o664)
    before = [shard.read_text() for shard in shards]
    namespace.kubectl("apply", "-k", K8S / "overlays/search")
    assert node.until(namespace.job_outcome) == "PodFailurePolicy"
    assert any(re.search(r"--shard \d/4, not \d/3", pod.log()) for pod in node.pods("trainer"))
    assert [shard.read_text() for shard in shards] == before
