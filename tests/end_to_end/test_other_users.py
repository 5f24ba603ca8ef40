"""Without keys, each side works only with its own user."""

import json
import multiprocessing
import os
import resource
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgpack
import pytest
import zmq
from faults import await_batches
from namespaces import Network
from program import (
    PROGRAM,
    TIMEOUT_S,
    eventually,
    finish,
    free_address,
    free_port,
    local_sockets,
    read_until,
)

pytestmark = [
    pytest.mark.threads,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

OTHER = 54321
JOB = ["synthetic:rows=2000,cols=3"]
FORK = multiprocessing.get_context("fork")
REMEDY = "--keys or --insecure"


@pytest.fixture
def start_as(glmfeed):
    """Starts a copy of the program as any user, in a folder that all may write to."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(PROGRAM, folder / "glmfeed")

        def start(user, *args):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen(
                ["./glmfeed", *map(str, args)], cwd=folder, user=user, umask=0, **pipes
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            return process

        start.folder = folder
        yield start


@contextmanager
def stranger(act, *args):
    """Runs `act(ready, done, *args)` as the other user, and checks that it raised nothing."""
    ready, done = FORK.Event(), FORK.Event()

    def run():
        os.setuid(OTHER)
        act(ready, done, *args)

    process = FORK.Process(target=run)
    process.start()
    try:
        assert ready.wait(TIMEOUT_S)
        yield
        done.set()
        process.join(TIMEOUT_S)
        assert process.exitcode == 0
    finally:
        process.kill()


def listen_in_vain(ready, done, kinds, is_keyed=False):
    """Poses as a trainer, whom no message may reach."""
    with zmq.Context() as context, ExitStack() as stack:
        poller = zmq.Poller()
        for port, kind in kinds.items():
            own = stack.enter_context(context.socket(kind))
            if is_keyed:
                own.curve_server, own.curve_secretkey = True, zmq.curve_keypair()[1]
            own.bind(f"tcp://127.0.0.1:{port}")
            poller.register(own, zmq.POLLIN)
        ready.set()
        while not done.is_set():
            assert not poller.poll(20)
        assert not poller.poll(300)


@contextmanager
def forward(port, target):
    """Forwards a port, as ssh -L does."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def join(near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", target)) as far:
            threading.Thread(target=copy, args=(near, far), daemon=True).start()
            copy(far, near)

    def accept(listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=join, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)


def address_of(kind, folder):
    if kind == "ipv6" and "lo" not in Path("/proc/net/if_inet6").read_text():
        pytest.skip("no IPv6")
    return {
        "ipv4": free_address(),
        "ipv6": f"tcp://[::1]:{free_port()}",
        "path": f"ipc://{folder}/feed",
        "abstract": f"ipc://@test-{secrets.token_hex(8)}",
    }[kind]


def log_after_stop(process):
    assert process.poll() is None
    process.terminate()
    return finish(process).stderr


@pytest.mark.parametrize("kind", ["ipv4", "ipv6", "path", "abstract"])
@pytest.mark.parametrize(("owner", "other"), [(0, OTHER), (OTHER, 0)])
def test_a_trainer_admits_only_its_own_user(start_as, kind, owner, other):
    address = address_of(kind, start_as.folder)
    trainer = start_as(owner, "fit", *JOB, "--listen", address, "--json", "-o", "m.json")
    intruder = start_as(other, "produce", "--connect", address, "--insecure")
    read_until(trainer, f"(uid {other}); to work with other users, give both sides {REMEDY}")
    read_until(intruder, "keeps ending the handshake")
    finish(start_as(owner, "produce", "--connect", address))
    done = finish(trainer)
    assert len(json.loads(done.stdout)["producers"]) == 1 and REMEDY not in done.stderr
    assert "serving" not in log_after_stop(intruder)


@pytest.mark.parametrize("kind", ["ipv4", "ipv6", "path", "abstract"])
@pytest.mark.parametrize(("owner", "other"), [(0, OTHER), (OTHER, 0)])
def test_a_producer_waits_for_its_own_user(start_as, kind, owner, other):
    address = address_of(kind, start_as.folder)
    producer = start_as(owner, "produce", "--connect", address, "--quiet")
    impostor = start_as(other, "fit", *JOB, "--listen", address, "--insecure", "-o", "other.json")
    read_until(producer, f"{address} was refused: it belongs to another user (uid {other})")
    impostor.terminate()
    assert "joined" not in impostor.communicate()[1]
    finish(start_as(owner, "fit", *JOB, "--listen", address, "-o", "m.json"))
    assert REMEDY not in finish(producer).stderr


@pytest.mark.parametrize("kind", ["ipv4", "abstract"])
def test_both_sides_name_the_other_user(start_as, kind):
    address = address_of(kind, start_as.folder)
    read_until_refused = [
        (start_as(0, "fit", *JOB, "--listen", address, "-o", "m.json"), OTHER),
        (start_as(OTHER, "produce", "--connect", address), 0),
    ]
    for process, uid in read_until_refused:
        read_until(process, f"(uid {uid})")


@pytest.mark.parametrize("flags", [["--insecure"], ["--keys", "keys"]], ids=str)
def test_users_who_both_agree_work_together(glmfeed, start_as, flags):
    finish(start_as(OTHER, "keygen", "keys"))
    address = free_address()
    producer = start_as(OTHER, "produce", "--connect", address, *flags)
    job = [*JOB, "--listen", address, "--transport", "shm", *flags, "-o", "m.json"]
    finish(start_as(0, "fit", *job))
    finish(producer)
    assert json.loads((start_as.folder / "m.json").read_text())["coef"] == glmfeed.fit(*JOB)["coef"]


def test_with_keys_another_user_gets_its_batches_encrypted(start_as):
    finish(start_as(OTHER, "keygen", "keys"))
    address = free_address()
    start_as(OTHER, "produce", "--connect", address, "--keys", "keys")
    job = [*JOB, "--listen", address, "--keys", "keys", "--cache", 0, "--json", "-o", "m.json"]
    report = json.loads(finish(start_as(0, "fit", *job)).stdout)
    assert report["batches"] > 0 and report["shared_bytes"] == 0


def test_a_forward_of_the_same_user_passes(glmfeed):
    near, far = free_port(), free_port()
    with forward(near, far), forward(near + 1, far + 1):
        producer = glmfeed.start("produce", "--connect", f"tcp://localhost:{near}")
        model = glmfeed.fit(*JOB, "--listen", f"tcp://127.0.0.1:{far}", "--transport", "tcp")
        finish(producer)
    assert model["coef"] == glmfeed.fit(*JOB)["coef"]


def test_a_stranger_on_the_data_port_gets_nothing(glmfeed):
    near, far = free_port(), free_port()
    with stranger(listen_in_vain, {near + 1: zmq.PULL}), forward(near, far):
        glmfeed.start("fit", *JOB, "--listen", f"tcp://127.0.0.1:{far}", "-o", "m.json")
        producer = glmfeed.start("produce", "--connect", f"tcp://127.0.0.1:{near}")
        read_until(producer, f":{near + 1} was refused: it belongs to another user (uid {OTHER})")


@pytest.mark.parametrize("is_keyed", [False, True])
def test_a_stranger_who_takes_over_a_dead_trainers_ports_gets_nothing(glmfeed, is_keyed):
    port, metrics_port = free_port(), free_port()
    address = f"tcp://127.0.0.1:{port}"
    producer = glmfeed.start("produce", "--connect", address, "--stay", "--delay", "20ms")
    flags = ["--listen", address, "--transport", "tcp", "--batch-rows", 10, "--prefetch", 64]
    trainer = glmfeed.start("profile", *JOB, *flags, "--metrics", f"127.0.0.1:{metrics_port}")
    read_until(producer, "serving")
    await_batches(trainer, metrics_port, 1)  # From then on, the producer has leases to answer.
    trainer.kill()
    trainer.wait()
    with stranger(listen_in_vain, {port: zmq.ROUTER, port + 1: zmq.PULL}, is_keyed):
        read_until(producer, f"(uid {OTHER})")
    model = glmfeed.fit(*JOB, "--listen", address)
    assert model["coef"] == glmfeed.fit(*JOB)["coef"]
    assert REMEDY not in log_after_stop(producer)


def short_frame(body, flags=0):
    return bytes([flags, len(body)]) + body


def flood(ready, done, names):
    """Sends whole conversations without waiting for an answer, and closes them in various ways."""
    greeting = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
    hello = short_frame(msgpack.packb({"version": 1, "type": "hello", "name": "stranger"}))
    while not done.is_set():
        with ExitStack() as stack:
            for name, kind in 10 * list(zip(names, [b"DEALER", b"PUSH"], strict=True)):
                own = socket.socket(socket.AF_UNIX if isinstance(name, str) else socket.AF_INET)
                stack.enter_context(own).settimeout(1)
                introduction = b"\x05READY\x0bSocket-Type" + len(kind).to_bytes(4, "big") + kind
                with suppress(OSError):
                    own.connect(name)
                    own.sendall(greeting + short_frame(introduction, 4) + hello)
                    ready.set()
                if secrets.randbits(1):
                    own.close()


@pytest.mark.parametrize("kind", ["ipv4", "abstract"])
def test_a_flood_of_strangers_neither_enters_nor_stalls_the_run(glmfeed, kind):
    address = address_of(kind, None)
    if kind == "ipv4":
        names = [("127.0.0.1", int(address.rpartition(":")[2]) + i) for i in (0, 1)]
    else:
        names = ["\0" + address.partition("@")[2] + end for end in ("", ".data")]

    def limit_files():
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, most))

    flags = ["--listen", address, "--min-producers", 3, "--json", "-o", "model.json"]
    trainer = glmfeed.start("fit", *JOB, *flags, preexec_fn=limit_files)
    with stranger(flood, names):
        read_until(trainer, f"(uid {OTHER})")  # Or a quick run could end before it is named.
        for _ in range(3):
            glmfeed.start("produce", "--connect", address)
        done = finish(trainer)
    report = json.loads(done.stdout)
    assert len(report["producers"]) == 3 and report["malformed"] == 0
    assert f"(uid {OTHER})" not in done.stderr  # It is named only that once.
    assert glmfeed.model()["coef"] == glmfeed.fit(*JOB)["coef"]


def knock(ready, done, name, kind):
    with socket.socket(socket.AF_UNIX, kind) as own:
        own.connect("\0" + name)
        ready.set()
        with suppress(ConnectionResetError):
            while own.recv(100):
                pass


@pytest.mark.parametrize(
    "kind", [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], ids=["feed", "memory"]
)
def test_the_sockets_of_local_producers_are_closed_to_others(glmfeed, kind):
    flags = ["--producers", 1, "--delay", "1s", "--batch-rows", 10]
    trainer = glmfeed.start("profile", *JOB, *flags)

    def listening_names():
        return [name for name, own in local_sockets(trainer) if own == kind]

    with stranger(knock, eventually(listening_names)[0], kind):
        read_until(trainer, f"(uid {OTHER})")


def offer_memory_in_vain(ready, done, name):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("\0" + name)
        listener.listen()
        ready.set()
        with listener.accept()[0] as connection:
            assert connection.recv(256) == b""


def test_a_strangers_memory_is_not_attached(glmfeed):
    name, address = f"test-{secrets.token_hex(8)}", free_address()
    with (
        stranger(offer_memory_in_vain, name),
        zmq.Context() as context,
        context.socket(zmq.ROUTER) as control,
    ):
        control.rcvtimeo, control.linger = 1000 * TIMEOUT_S, 0
        control.bind(address)
        producer = glmfeed.start("produce", "--connect", address)
        job = {"version": 1, "type": "job", "run": "r", "dataset": {"paths": JOB}, "prefetch": 1}
        job["memory"] = {"socket": name, "secret": "secret"}
        control.send_multipart([control.recv_multipart()[0], msgpack.packb(job)])
        read_until(producer, f"shared memory was refused: it belongs to another user (uid {OTHER})")


@pytest.mark.large
@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
@pytest.mark.parametrize("place", ["192.0.2.1", "[2001:db8::1]", "[::ffff:192.0.2.1]"])
def test_the_hosts_own_address_is_checked_and_another_hosts_is_not(start_as, tmp_path, place):
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("no IPv6")
    with Network(tmp_path, (4, 6)) as network:
        here, there = network.add_host(), network.add_host()
        with here.entered():
            flags = ["--listen", "tcp://*:5555", "--insecure", "--transport", "tcp"]
            trainer = start_as(OTHER, "fit", *JOB, *flags, "-o", "m.json")
            connect = ["produce", "--connect", f"tcp://{place}:5555"]
            read_until(start_as(0, *connect), f"(uid {OTHER})")
        with there.entered():
            finish(start_as(0, *connect))
        finish(trainer)
