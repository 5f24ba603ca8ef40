"""Producers may be anywhere, come and go, and change no bit of the model."""

import os
import signal
import threading
from pathlib import Path

import pytest
from models import bits
from oracle import make_problem, save
from program import children, eventually, finish, free_address, is_running, read_until

pytestmark = pytest.mark.threads

ENDLESS = ["synthetic:rows=1e11,cols=20", "--cache", 0, "--batch-rows", 1000]


def bits_and_passes(model):
    return bits(model), model["passes"]


@pytest.fixture
def job(glmfeed):
    data = save(*make_problem("binomial", 42_000, 8))
    return [*data, "--family", "binomial", "--threads", 2, "--batch-rows", 400]


@pytest.mark.parametrize(
    "feed",
    [
        ["--producers", 1, "--prefetch", 1],
        ["--producers", 3, "--cache", 0],
        ["--producers", 2, "--transport", "tcp", "--cache", "500KiB"],
    ],
    ids=str,
)
def test_the_feed_changes_no_bit(glmfeed, job, feed):
    assert bits_and_passes(glmfeed.fit(*job, *feed)) == bits_and_passes(glmfeed.fit(*job))


@pytest.mark.parametrize("scheme", ["tcp", "ipc"])
def test_the_trainer_needs_no_files_and_releases_its_producers(glmfeed, job, tmp_path, scheme):
    expected = glmfeed.fit(*job)
    (tmp_path / "far").mkdir()
    for name in ("x.npy", "y.npy"):
        Path(name).rename(f"far/{name}")
    address = free_address() if scheme == "tcp" else "ipc://feed"
    producers = [glmfeed.start("produce", "--connect", address, "--root", "far") for _ in range(2)]
    assert bits_and_passes(
        glmfeed.fit(*job, "--listen", address, "--min-producers", 2)
    ) == bits_and_passes(expected)
    for producer in producers:
        finish(producer)
    assert sorted(os.listdir()) == ["far", "model.json"]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_the_leases_of_a_lost_producer_are_made_by_another(glmfeed, job, fate):
    expected, address = glmfeed.fit(*job), free_address()
    trainer = glmfeed.start("fit", *job, "--listen", address, "--cache", 0, "-o", "model.json")
    stuck = glmfeed.start("produce", "--connect", address, "--delay", "1h")
    read_until(trainer, "42,000 rows")
    stuck.send_signal(fate)
    glmfeed.start("produce", "--connect", address)
    finish(trainer)
    assert bits_and_passes(glmfeed.model()) == bits_and_passes(expected)
    if fate == signal.SIGTERM:
        finish(stuck)


def test_a_killed_local_producer_is_replaced(glmfeed):
    trainer = glmfeed.start("fit", *ENDLESS, "--producers", 1, "-o", "model.json")
    read_until(trainer, "solving")
    (first,) = children(trainer)
    os.kill(first, signal.SIGKILL)
    read_until(trainer, "another takes its place")
    assert eventually(lambda: children(trainer)) != [first]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_trainer_leaves_nothing_behind(glmfeed, stop):
    trainer = glmfeed.start("fit", *ENDLESS, "--producers", 2, "-o", "model.json")
    read_until(trainer, "solving")
    producers = children(trainer)
    trainer.send_signal(stop)
    finish(trainer, -stop)
    assert len(producers) == 2
    eventually(lambda: not any(map(is_running, producers)))
    assert os.listdir() == []


def test_only_a_producer_that_stays_outlives_a_killed_trainer(glmfeed, job):
    address = free_address()
    stays = glmfeed.start("produce", "--connect", address, "--stay")
    leaves = glmfeed.start("produce", "--connect", address)
    trainer = glmfeed.start(
        "fit", *ENDLESS, "--listen", address, "--min-producers", 2, "-o", "a.json"
    )
    read_until(trainer, "solving")
    trainer.kill()
    assert "gone" in finish(leaves, 1).stderr
    for _ in range(2):
        assert glmfeed.fit(*job, "--listen", address)["converged"]
    assert stays.poll() is None


def test_losing_every_producer_ends_the_run(glmfeed):
    address = free_address()
    producer = glmfeed.start("produce", "--connect", address)
    read_until(producer, "waiting")
    trainer = glmfeed.start(
        "fit", *ENDLESS, "--listen", address, "--wait", "2s", "-o", "model.json"
    )
    read_until(trainer, "solving")
    producer.kill()
    assert "no producer is left" in finish(trainer, 1).stderr


def test_a_cached_fit_receives_its_data_once(glmfeed, job):
    size = glmfeed.report("inspect", "x.npy", "--labels", "y.npy")["bytes"]
    cached = glmfeed.report("fit", *job, "-o", "model.json")
    streamed = glmfeed.report("fit", *job, "-o", "model.json", "--cache", 0)
    assert size == 42_000 * (8 * 4 + 8)
    assert size <= cached["bytes"] < 1.4 * size
    assert streamed["bytes"] > streamed["passes"] * size


def test_a_profile_counts_what_it_received(glmfeed):
    report = glmfeed.report(
        "profile", "synthetic:rows=1001,cols=9", "--passes", 3, "--producers", 2
    )
    assert (report["rows"], report["bytes"]) == (3003, 3003 * 40)
    assert report["gbit_per_s"] == pytest.approx(8 * report["bytes"] / report["seconds"] / 1e9)
    timed = glmfeed.report("profile", "synthetic:rows=10,cols=9", "--seconds", 0.2)
    assert timed["seconds"] >= 0.2
    assert timed["bytes"] == timed["rows"] * 40


def test_the_summary_names_the_slow_stage(glmfeed):
    address = free_address()
    glmfeed.start("produce", "--connect", address, "--delay", "100ms")
    slow = glmfeed.run(
        "profile", "synthetic:rows=50,cols=2", "--batch-rows", 10, "--listen", address
    )
    assert "held back by the producers" in slow.stdout
    heavy = glmfeed.fit(
        "synthetic:rows=1500,cols=200", "--device", "reference", "--family", "poisson"
    )
    assert "held back by the solver" in heavy["log"]


def peak_mib(process):
    peaks, ended = [], threading.Event()

    def watch():
        while not ended.wait(0.005):
            with open(f"/proc/{process.pid}/status") as status:
                peaks.extend(int(line.split()[1]) / 1024 for line in status if "VmHWM" in line)

    watcher = threading.Thread(target=watch)
    watcher.start()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    ended.set()
    watcher.join()
    finish(process)
    return max(peaks)


@pytest.mark.memory
def test_memory_is_bounded_by_the_prefetch(glmfeed):
    data = "synthetic:rows=1e6,cols=200"
    flags = ["--producers", 16, "--transport", "tcp", "--cache", 0, "--prefetch", 4, "--threads", 2]
    assert peak_mib(glmfeed.start("fit", data, *flags, "--quiet", "-o", "model.json")) < 120
