"""slurm/glmfeed.sh under a real Slurm controller, with three nodes."""

import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from models import bits
from namespaces import Network
from program import PROGRAM, ROOT
from slurm_cluster import Slurm

pytestmark = pytest.mark.cluster

TABLE = ROOT / "data/randhie.csv"
MODEL = ["--target=mdvis", "--family=poisson", "--threads=2"]
FIT = [TABLE.name, *MODEL, "-o", "model.json"]
SEARCH = [TABLE.name, *MODEL, "--l1-ratio=1"]
STREAMED = ["--batch-rows=400", "--cache=0"]
on_both_ip_versions = pytest.mark.parametrize("slurm", [4, 6], indirect=True)


@pytest.fixture
def slurm(request):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        with Network(folder, (getattr(request, "param", 4),)) as network:
            yield Slurm(network, folder, 3)
        for log in folder.glob("*.log"):
            print(f"== {log.name}\n{log.read_text()[-1000:]}")


@pytest.fixture
def sbatch(glmfeed, slurm):
    """Submits the script. No job may leave its keys or a process behind."""

    def submit(options, *args, program=PROGRAM):
        command = ["sbatch", "--parsable", *options.split(), ROOT / "slurm/glmfeed.sh", *args]
        return slurm.run(*command, GLMFEED=program, CUDA_VISIBLE_DEVICES="").strip()

    shutil.copy(TABLE, ".")
    yield submit
    assert not list(Path().glob(".glmfeed-keys-*"))
    daemons = {daemon.pid for daemon in slurm.daemons.values()}
    slurm.until(lambda: all(set(node.processes()) <= daemons for node in slurm.nodes.values()))


@pytest.fixture
def slow(glmfeed):
    """The program, whose producers are slow if they start while the file `delay` is there."""
    Path("delay").touch()
    wrapper = Path("slow").absolute()
    delay = '[ "$1" = produce ] && [ -e delay ] && set -- "$@" --delay 30ms'
    wrapper.write_text(f'#!/bin/sh\n{delay}\nexec {PROGRAM} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


def check_clean(log):
    assert not re.search("(?i)error:|killed|terminated|cancelled|abort|srun|slurmstepd", log), log


@on_both_ip_versions
def test_jobs_fit_through_their_nodes_and_end_cleanly(glmfeed, slurm, sbatch):
    expected = bits(glmfeed.fit(TABLE, *MODEL))
    for options, hosts in [("--nodes=3", [1, 2]), ("--nodes=1 --nodelist=node2", [2])]:
        Path("model.json").unlink()
        flags = [f"--min-producers={len(hosts)}", "--json"]
        log = slurm.finish(sbatch(options, "fit", *FIT, *flags))
        check_clean(log)
        producers = json.loads(re.search(r"(?m)^\{.*", log)[0])["producers"]
        names = sorted(producer["name"].partition("/")[0] for producer in producers)
        assert names == [f"host-node{number}" for number in hosts]
        assert bits(glmfeed.model()) == expected


def test_a_requeued_job_resumes(glmfeed, slurm, sbatch, slow):
    job = sbatch("--nodes=3", "fit", *FIT, *STREAMED, "--checkpoint=state", program=slow)
    slurm.until(Path("state").exists)
    Path("delay").unlink()
    slurm.run("scontrol", "requeue", job)
    log = slurm.finish(job)
    assert "saved to state" in log and "resuming from state" in log
    assert slurm.records(job)[0]["Restarts"] == "1"
    assert bits(glmfeed.model()) == bits(glmfeed.fit(TABLE, *MODEL, *STREAMED))


def test_a_job_that_loses_its_trainers_node_resumes_on_others(glmfeed, slurm, sbatch, slow):
    job = sbatch("--nodes=2", "fit", *FIT, *STREAMED, "--checkpoint=state", program=slow)
    slurm.until(Path("state").exists)
    Path("delay").unlink()
    lost = slurm.records(job)[0]["BatchHost"]
    slurm.crash_node(lost)
    assert "resuming from state" in slurm.finish(job)
    assert slurm.records(job)[0]["BatchHost"] != lost
    assert bits(glmfeed.model()) == bits(glmfeed.fit(TABLE, *MODEL, *STREAMED))


def test_a_job_outlives_a_producers_node(glmfeed, slurm, sbatch, slow):
    flags = [*STREAMED, "--checkpoint=state", "--min-producers=2"]
    job = sbatch("--nodes=3", "fit", *FIT, *flags, program=slow)
    slurm.until(Path("state").exists)
    slurm.crash_node("node2")
    assert re.search("(?i)srun: .*node failure on node2", slurm.finish(job))
    assert slurm.records(job)[0]["Restarts"] == "0"
    assert bits(glmfeed.model()) == bits(glmfeed.fit(TABLE, *MODEL, *STREAMED))


def test_an_array_merges_after_one_task_is_submitted_again(glmfeed, slurm, sbatch):
    def shard(index):
        return json.loads(Path(f"shard-{index}.json").read_text())

    check_clean(slurm.finish(sbatch("--nodes=2 --array=0-2", "tune", *SEARCH, "--shards", 3)))
    whole = shard(1)
    Path("shard-1.json").write_text(json.dumps(whole | {"trials": whole["trials"][:4]}))
    again = sbatch("--nodes=2 --array=1", "tune", *SEARCH, "--shards=3")
    merge = ["--merge", *(f"shard-{index}.json" for index in range(3)), "--threads=2"]
    last = sbatch(f"--nodes=2 --dependency=afterok:{again}", "tune", *merge, "-o", "model.json")
    assert "which has 4 of 7 trials" in slurm.finish(again)
    check_clean(slurm.finish(last))
    assert shard(1)["trials"][:4] == whole["trials"][:4]
    assert bits(glmfeed.model()) == bits(glmfeed.tune(*SEARCH))

    before = shard(1)
    other = sbatch("--nodes=2 --array=1", "tune", *SEARCH, "--shards=2")
    assert "ran with --shard 1/3, not 1/2" in slurm.finish(other, 2)
    assert shard(1) == before


def test_a_job_that_cannot_run_ends_with_the_reason_alone(slurm, sbatch):
    cases = {
        "absent": ("", "fit", TABLE.name, "--target=absent", "-o", "model.json"),
        "--no-such-flag": ("", "fit", *FIT, "--no-such-flag"),
        "needs --shards N": ("--array=1", "tune", *SEARCH),
        "number of shards": ("--array=1", "tune", *SEARCH, "--shards"),
        "takes no --checkpoint": ("--array=0", "tune", *SEARCH, "--shards=2", "--checkpoint", "a"),
        "takes no -o": ("--array=0", "tune", *SEARCH, "--shards=2", "-o", "model.json"),
        "only tune": ("--array=0", "fit", *SEARCH, "--shards=2"),
        "needs sbatch --array": ("", "tune", *SEARCH, "--shards=2"),
    }
    jobs = {why: sbatch(f"--nodes=1 {options}", *args) for why, (options, *args) in cases.items()}
    for why, job in jobs.items():
        *others, last = slurm.finish(job, 2).splitlines()
        assert why in last
        check_clean("\n".join(others))
    assert not list(Path().glob("*.json"))
