"""Producers are killed, frozen and cut off at random, and the model keeps every bit.

GLMFEED_FAULTS sets the number of faults.
"""

import os
import random
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from faults import FaultInjector, FaultyProducer, await_batches
from forwarding import Link
from metrics import reading
from program import finish, free_port

FAULTS = int(os.environ.get("GLMFEED_FAULTS", 20))
# Batches in a pass for each fault. At the producers' delay, the passes outlast the faults.
BATCHES_FOR_EACH = 40


def resident_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024


def fit_through_faults(glmfeed, compute):
    """Checks the model's bits, and returns the trainer's resident MiB after each fault."""
    data = f"synthetic:rows={FAULTS * BATCHES_FOR_EACH * 200},cols=40"
    job = [data, "--family", "binomial", "--batch-rows", 200, "--cache", 0, "--compute", compute]
    job += ["--solver", "lbfgs", "--tol", 1e-12]
    expected = glmfeed.fit(*job)
    assert expected["passes"] >= 4
    glmfeed.run("keygen", "keys")
    port, metrics_port, chance = free_port(), free_port(), random.Random(0)
    ports = [port, port + 1, free_port()]
    feed = ["--listen", f"tcp://127.0.0.1:{port}", "--transport", "tcp", "--keys", "keys"]
    feed += ["--metrics", f"127.0.0.1:{metrics_port}", "--quiet", "--sealed-port", ports[2]]
    trainer = glmfeed.start("fit", *job, *feed, "-o", "model.json")
    counts, memory = Counter(), []
    with ExitStack() as cleanup:
        # The last producer cannot reach the sealed socket.
        links = {"127.0.0.2": ports, "127.0.0.3": ports, "127.0.0.4": ports[:2]}
        producers = [
            FaultyProducer(glmfeed, Link(*own, cleanup), "--keys=keys") for own in links.items()
        ]
        injector = FaultInjector(producers, chance)
        for done in range(1, FAULTS + 1):
            await_batches(trainer, metrics_port, 2 * BATCHES_FOR_EACH * done)
            assert trainer.returncode is None, trainer.communicate()[1]
            counts[injector.inject()] += 1
            memory.append(resident_mib(trainer))
        retries = reading(metrics_port, "lease_retries_total")
        injector.heal()
        finish(trainer)
    print(dict(counts), f"{retries:.0f} retries, MiB {memory[FAULTS // 4]:.1f} to {memory[-1]:.1f}")
    assert glmfeed.model()["coef"] == expected["coef"] and retries >= FAULTS / 4
    return memory


@pytest.mark.memory
@pytest.mark.parametrize("compute", ["trainer", "producer"])
def test_faults_change_no_bit_and_leak_no_memory(glmfeed, compute):
    memory = fit_through_faults(glmfeed, compute)[FAULTS // 4 :]
    assert max(memory) - memory[0] < 8


@pytest.mark.threads
def test_faults_change_no_bit_under_a_sanitizer(glmfeed):
    fit_through_faults(glmfeed, "producer")
