"""Every kind of job keeps every bit through kills, freezes, partitions and trainer restarts.

./dev soak runs it. GLMFEED_FAULTS is the number of faults in all.
"""

import itertools
import json
import math
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from faults import FaultInjector, FaultyProducer, await_batches
from forwarding import Link
from program import PROGRAM, TIMEOUT_S, free_port

pytestmark = [pytest.mark.soak, pytest.mark.filterwarnings("ignore:Consolidated metadata")]

TABLE = ["claims.csv", "--family=poisson", "--batch-rows=250", "--cache=0", "--checkpoint=state"]
TABLE += ["--threads=2", "--quiet", "-o", "model.json"]
ON_PRODUCERS = "--compute=producer"
JOBS = {
    "formula": ["fit", "--formula=n ~ region * age + s(power) + offset(log(years))", "--robust"],
    "formula on producers": ["fit", "--formula=n ~ region * age + bs(power)", ON_PRODUCERS],
    "absorbed effects": ["fit", "--formula=n ~ age + power | agent + region", "--cluster=agent"],
    "search": ["tune", "--formula=n ~ region + age + power", "--l1-ratio=1", "--folds=3"],
    "bootstrap": ["fit", "--formula=n ~ region + age + power", "--bootstrap=20"],
    "stream": {"data": "claims.csv", "batch_rows": 250, "epochs": 8},
    "patches": {"data": "cube.zarr", "window": {"time": 4, "lat": 8}, "stride": {"time": 2}}
    | {"batch_rows": 32, "epochs": 3, "patch_memory": "2MiB"},
}
TRANSPORTS = ["tcp", "keys", "ipc", "shm"]
CASES = list(itertools.product(JOBS, TRANSPORTS))
FAULTS_FOR_EACH = math.ceil(int(os.environ.get("GLMFEED_FAULTS", 10_000)) / len(CASES))
# A run's restarts are limited, since each repeats the passes that no checkpoint holds.
MOST_RESTARTS = 3
TIMES = {"seconds", "passes", "history", "progress"}  # These count repeated work too.


def write_data():
    rng, rows = np.random.default_rng(0), 30_000
    table = pd.DataFrame({"age": rng.normal(size=rows), "power": rng.uniform(0, 3, rows)})
    table["years"], agents = rng.uniform(0.1, 1, rows), rng.integers(0, 700, rows)
    table["region"], table["agent"] = rng.choice(list("abcde"), rows), [f"a{i}" for i in agents]
    table["n"] = rng.poisson(np.exp(0.3 * table.age + np.sin(2 * table.power) + agents % 3 / 4))
    table.to_csv("claims.csv", index=False)
    cube = xr.Dataset({"wind": (("time", "lat", "lon"), rng.normal(size=(1500, 32, 16)))})
    cube.to_zarr("cube.zarr", encoding={"wind": {"chunks": (5, 16, 16)}})


def command_of(job, **feed):
    if isinstance(job, list):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in feed.items()]
        return [PROGRAM, job[0], *TABLE, *job[1:], *flags]
    keywords = json.dumps(job | feed | {"shuffle": True})
    return [sys.executable, Path(__file__).with_name("training_loop.py"), keywords]


def start(glmfeed, command):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with open("log", "w") as log:
        process = subprocess.Popen(command, stderr=log, env=environment)
    glmfeed.cleanup.enter_context(process)
    glmfeed.cleanup.callback(process.kill)
    return process


def result_of(trainer):
    """All that the run has written but its times, and then a clean folder for the next."""
    assert trainer.wait(TIMEOUT_S) == 0, Path("log").read_text()
    result = json.loads(
        Path("model.json").read_text(),
        object_hook=lambda own: {key: own[key] for key in own.keys() - TIMES},
    )
    for name in ("model.json", "state"):
        Path(name).unlink(missing_ok=True)
    return result


def open_feed(glmfeed, transport):
    """The trainer's flags, and three producers."""
    ports = [port := free_port(), port + 1, free_port()]
    feed = {"listen": f"tcp://127.0.0.1:{port}", "transport": transport}
    flags = ["--threads=1"]
    if transport == "keys":
        glmfeed.run("keygen", "keys")
        feed |= {"transport": "tcp", "keys": "keys", "sealed_port": ports[2]}
        flags.append("--keys=keys")
    if transport == "ipc":
        feed["listen"] = "ipc://feed"
        return feed, [FaultyProducer(glmfeed, feed["listen"], *flags) for _ in range(3)]
    links = [Link(f"127.0.0.{host}", ports, glmfeed.cleanup) for host in (2, 3, 4)]
    return feed, [FaultyProducer(glmfeed, link, *flags) for link in links]


def run_with_faults(glmfeed, command, metrics_port, injector, counts):
    """Each fault waits for some batches, so that it meets a run that is working."""
    trainer, batches, restarts = start(glmfeed, command), 0, 0
    while counts.total() < FAULTS_FOR_EACH:
        if math.isnan(batches := await_batches(trainer, metrics_port, batches + 8)):
            break
        if restarts == MOST_RESTARTS or injector.chance.random() > 0.1:
            counts[injector.inject()] += 1
            continue
        trainer.send_signal(injector.chance.choice([signal.SIGKILL, signal.SIGTERM]))
        if trainer.wait() == 0:
            break
        trainer, batches, restarts = start(glmfeed, command), 0, restarts + 1
        counts["trainer restart"] += 1
    injector.heal()
    return result_of(trainer)


@pytest.mark.parametrize(("job", "transport"), CASES)
def test_faults_change_no_bit(glmfeed, job, transport):
    write_data()
    expected = result_of(start(glmfeed, command_of(JOBS[job])))
    (feed, producers), metrics_port = open_feed(glmfeed, transport), free_port()
    command = command_of(JOBS[job], **feed, metrics=f"127.0.0.1:{metrics_port}")
    injector, counts, runs = FaultInjector(producers, random.Random(job + transport)), Counter(), 0
    while counts.total() < FAULTS_FOR_EACH:
        assert run_with_faults(glmfeed, command, metrics_port, injector, counts) == expected
        runs += 1
    print(f"{job}, {transport}: {runs} runs, {dict(sorted(counts.items()))}")
