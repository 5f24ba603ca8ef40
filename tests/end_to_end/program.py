"""Runs the built program as a user would."""

import itertools
import json
import os
import resource
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("GLMFEED", ROOT / "build/glmfeed")).resolve()
TIMEOUT_S = 180
# A range for each of pytest's workers, below those that the kernel picks for outgoing connections.
FIRST_PORT = 10000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10 * 2000
PORTS = itertools.cycle(range(FIRST_PORT + os.getpid() % 5 * 200, FIRST_PORT + 2000, 2))


class Program:
    """Starts the program in one folder, and ends whatever it started."""

    def __init__(self, folder):
        self.folder = folder
        self.cleanup = ExitStack()

    def start(self, *args, **options):
        options = {
            "cwd": self.folder,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        process = subprocess.Popen(
            [PROGRAM, *map(str, args)], text=True, errors="replace", **options
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def run(self, *args, code=0, **options):
        return finish(self.start(*args, **options), code)

    def report(self, *args):
        return json.loads(self.run(*args, "--json").stdout)

    def fit(self, *args, code=0, verb="fit"):
        """The model, with the run's standard error under "log"."""
        done = self.run(verb, *args, "-o", "model.json", code=code)
        return self.model() | {"log": done.stderr}

    def tune(self, *args):
        return self.fit(*args, verb="tune")

    def model(self):
        return json.loads((self.folder / "model.json").read_text())

    def predict(self, *args):
        """The means that model.json predicts."""
        self.run("predict", "model.json", *args, "-o", "p.npy")
        return np.load(self.folder / "p.npy")

    def decode(self, *args):
        """The features of every row, as `inspect` writes them."""
        self.run("inspect", *args, "-o", "out.npy")
        return np.load(self.folder / "out.npy")

    def start_rooted_producer(self, *roots):
        """Starts a producer that reads under these roots, and returns its trainer's flags."""
        address = free_address()
        flags = [word for root in roots for word in ("--root", root)]
        self.start("produce", "--connect", address, *flags)
        return ["--listen", address]

    def refusal(self, *args, code=2, verb="fit", **options):
        """The error of a fit that must fail and leave an older model as it was."""
        (self.folder / "model.json").write_text("older")
        done = self.run(verb, *args, "-o", "model.json", code=code, **options)
        assert (self.folder / "model.json").read_text() == "older"
        return done.stderr[done.stderr.index("glmfeed: error:") :]


def finish(process, code=0):
    stdout, stderr = process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == code, stderr
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)


def read_until(process, text):
    """Waits for a line of the log. It reads no further, so that `finish` gets the rest."""
    line = b""
    while not (line.endswith(b"\n") and text.encode() in line):
        byte = os.read(process.stderr.fileno(), 1)
        assert byte, f"the log ended before {text!r}"
        line = (b"" if line.endswith(b"\n") else line) + byte


def eventually(condition, pause_s=0.005):
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause_s)
    return result


def while_serving(servers, folder, condition):
    """Asks seldom enough to leave the servers the processor, and fails if one has ended."""

    def checked():
        for name, server in servers.items():
            assert server.poll() is None, (folder / f"{name}.log").read_text()[-2000:]
        return condition()

    return eventually(checked, pause_s=0.1)


def limit_file_size():
    """As a `preexec_fn`, this makes writes fail as they do on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
        return True


def free_port():
    return next(port for port in PORTS if is_free(port) and is_free(port + 1))


def free_address():
    return f"tcp://127.0.0.1:{free_port()}"


def children(process):
    return [
        int(pid)
        for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    ]


def local_sockets(process):
    """The name and the type of each abstract Unix socket that a process holds."""
    inodes = set()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(OSError):
            inodes.add(str(descriptor.readlink()))
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    own = [row for row in rows if f"socket:[{row[6]}]" in inodes and len(row) > 7]
    return [(row[7][1:], int(row[4], 16)) for row in own if row[7].startswith("@")]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
