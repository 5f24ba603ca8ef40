"""Shared memory, compression and checksums change no bit, whatever happens to a producer."""

import json
import os
import random
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import oracle
import pytest
from program import (
    PROGRAM,
    children,
    eventually,
    finish,
    free_address,
    is_running,
    local_sockets,
    read_until,
)
from recording import Recording

pytestmark = pytest.mark.threads


def make_job(kind):
    if kind == "spikes":
        return [
            Recording.simulate().save(),
            "--spikes",
            "--bin",
            "2ms",
            "--history",
            "20ms",
            "--alpha",
            1e-3,
        ]
    x, y = oracle.make_problem("gaussian", 6000, 8)
    x = np.round(x)
    if kind == "dense":
        return oracle.save(x, y)
    x[:5000, 1:] = 0  # The last batches are too large for a slot, and take the socket.
    return [*oracle.save_libsvm(np.tile(x, 30)[4000:5100], y[4000:5100]), "--alpha", 1]


@pytest.mark.parametrize("kind", ["dense", "sparse", "spikes"])
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--transport", "shm", "--cache", 0],
        ["--compress", "lz4"],
        ["--compress", "zstd", "--checksum"],
    ],
    ids=str,
)
def test_every_transport_gives_the_same_bits(glmfeed, kind, flags):
    job = [*make_job(kind), "--batch-rows", 100 if kind == "sparse" else 2000, "--threads", 2]
    expected = glmfeed.fit(*job)["coef"]
    report = glmfeed.report("fit", *job, "--producers", 2, *flags, "-o", "model.json")
    assert glmfeed.model()["coef"] == expected
    if "--compress" in flags:
        assert report["shared_bytes"] == 0 < report["socket_bytes"] < 0.9 * report["bytes"]
    else:
        assert report["shared_bytes"] > 0
        assert (report["socket_bytes"] > 0) == (kind == "sparse")


@pytest.mark.parametrize("flags", [[], ["--checksum"], ["--compress", "lz4"]], ids=str)
def test_small_batches_that_share_messages_give_the_same_bits(glmfeed, flags):
    job = [*make_job("dense"), "--batch-rows", 7, "--cache", 0]
    expected = glmfeed.fit(*job)["coef"]
    feed = ["--producers", 1, "--transport", "tcp", "--prefetch", 64]
    assert glmfeed.fit(*job, *feed, *flags)["coef"] == expected


def test_auto_shares_memory_with_a_producer_on_this_host(glmfeed):
    address = free_address()
    glmfeed.start("produce", "--connect", address, "--stay")
    job = ["profile", "synthetic:rows=1e5,cols=20", "--batch-rows", 1000, "--listen", address]
    assert glmfeed.report(*job)["transport"] == "shm"
    assert glmfeed.report(*job, "--transport", "tcp")["transport"] == "tcp"


@pytest.mark.large
def test_a_producer_that_cannot_share_memory_takes_the_socket_or_says_why(glmfeed):
    """Another network name space stands for another host. A socket file still reaches it."""
    apart = ["unshare", "--user", "--map-root-user", "--net"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode != 0:
        pytest.skip("name spaces are not allowed here")
    job = ["profile", "synthetic:rows=1000,cols=2", "--listen", "ipc://feed", "--json"]
    produce = [*apart, PROGRAM, "produce", "--connect", "ipc://feed"]
    trainer = glmfeed.start(*job)
    subprocess.run(produce, check=True, timeout=60)
    assert json.loads(finish(trainer).stdout)["transport"] == "ipc"
    glmfeed.start(*job, "--transport", "shm")
    done = subprocess.run(produce, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "needs producers on its own host" in done.stderr


def test_kills_and_freezes_over_shared_memory_change_no_bit(glmfeed):
    job = [
        "synthetic:rows=60000,cols=20",
        "--family",
        "binomial",
        "--batch-rows",
        500,
        "--threads",
        2,
    ]
    expected, address = glmfeed.fit(*job)["coef"], free_address()
    flags = ["--listen", address, "--transport", "shm", "--cache", 0, "--prefetch", 6, "--json"]
    trainer = glmfeed.start("fit", *job, *flags, "-o", "model.json")
    chance = random.Random(0)

    def start():
        return glmfeed.start("produce", "--connect", address, "--delay", "3ms", "--quiet")

    producers = [start() for _ in range(3)]
    for turn in range(12):
        victim = chance.randrange(3)
        producers[victim].send_signal(signal.SIGKILL if turn % 3 == 2 else signal.SIGSTOP)
        with suppress(subprocess.TimeoutExpired):
            trainer.wait(0.25)  # Long enough for its leases to be overdue.
        producers[victim].send_signal(signal.SIGCONT)
        if turn % 3 == 2:
            producers[victim] = start()
    report = json.loads(finish(trainer).stdout)
    assert glmfeed.model()["coef"] == expected
    assert report["retries"] > 0 and report["transport"] == "shm"


def test_killed_processes_leave_no_shared_memory_behind(glmfeed):
    before = set(os.listdir("/dev/shm"))
    flags = ["--producers", 2, "--transport", "shm", "--seconds", 600]
    trainer = glmfeed.start("profile", "synthetic:rows=1e9,cols=20", *flags)
    read_until(trainer, "rows")
    producers = children(trainer)
    eventually(lambda: "memfd:glmfeed" in Path(f"/proc/{producers[0]}/maps").read_text())
    assert any(name.startswith("glmfeed-memory") for name, _ in local_sockets(trainer))
    os.kill(producers[0], signal.SIGSTOP)
    trainer.kill()
    eventually(lambda: not any(map(is_running, producers)))
    assert not [name for name in set(os.listdir("/dev/shm")) - before if "glmfeed" in name]
    assert os.listdir() == []


def test_shared_memory_has_no_wire_to_compress(glmfeed):
    flags = ["--producers", 1, "--transport", "shm", "--compress", "lz4"]
    assert "--transport shm has no wire" in glmfeed.refusal("synthetic:rows=9,cols=1", *flags)
