"""With keys, batches take the sealed socket where they can, and CURVE where they cannot."""

import hmac
import itertools
import json
import os
import struct
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from forwarding import Link
from metrics import reading
from oracle import gap
from program import TIMEOUT_S, eventually, finish, free_address, free_port, read_until
from test_protocol import X, Y, answer, header, start_fit
from zmq.utils.monitor import recv_monitor_message

pytestmark = pytest.mark.threads

KEYS = ["--keys", "keys"]


@pytest.fixture(autouse=True)
def keys(glmfeed):
    glmfeed.run("keygen", "keys")


def derive(sealing, purpose):
    label = struct.pack("<q", sealing["id"]) + os.urandom(16)
    return label, hmac.digest(sealing["secret"].encode(), purpose + label, "sha256")


def seal(sealing, frames):
    frames = [bytes(frame) for frame in frames]
    label, key = derive(sealing, b"message")
    sizes = [len(frame) for frame in frames]
    text = AESGCM(key).encrypt(bytes(12), b"".join(frames), struct.pack(f"<{len(sizes)}q", *sizes))
    ends = itertools.accumulate(sizes, initial=0)
    return [label + text[-16:], *(text[begin:end] for begin, end in itertools.pairwise(ends))]


class Producer:
    """A producer with keys in plain pyzmq, as docs/protocol.md describes one."""

    def __init__(self, port, cleanup, seals):
        self.context, self.seals = zmq.Context(), seals
        cleanup.callback(self.context.destroy, 0)
        self.control = self.connect_with_keys(zmq.DEALER, port)
        self.data = self.connect_with_keys(zmq.PUSH, port + 1)

    def connect_with_keys(self, kind, port):
        socket = self.context.socket(kind)
        socket.curve_serverkey = Path("keys/trainer.public").read_bytes().strip()
        socket.curve_secretkey = secret = Path("keys/producer.secret").read_bytes().strip()
        socket.curve_publickey = zmq.curve_public(secret)
        socket.connect(f"tcp://127.0.0.1:{port}")
        return socket

    def connect_sealed(self, port, ticket):
        """The socket, or None if the trainer ends the handshake."""
        socket = self.context.socket(zmq.PUSH)
        if ticket:
            socket.plain_username, socket.plain_password = ticket
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        with socket.get_monitor_socket(events) as monitor:
            socket.connect(f"tcp://127.0.0.1:{port}")
            assert monitor.poll(1000 * TIMEOUT_S)
            is_admitted = recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
            socket.disable_monitor()
        return socket if is_admitted else socket.close(0)

    def orders(self):
        for _ in range(100 * TIMEOUT_S):
            self.control.send(header("hello", name="python", seals=self.seals))
            if self.control.poll(100):
                yield msgpack.unpackb(self.control.recv())
        raise AssertionError("the run did not end")

    def serve(self, send):
        for order in self.orders():
            assert order["type"] != "sealing"
            if order["type"] == "job":
                run = order["run"]
            elif order["type"] == "end":
                return
            for lease in order.get("leases", []):
                send(answer(run, lease))


def test_a_producer_that_knows_only_curve_is_offered_nothing_else(glmfeed):
    port = free_port()
    trainer = start_fit(glmfeed, port, *KEYS, "--json")
    producer = Producer(port, glmfeed.cleanup, seals=False)
    producer.serve(producer.data.send_multipart)
    report = json.loads(finish(trainer).stdout)
    assert gap(glmfeed.model(), X, Y) < 1e-8
    assert report["sealed_bytes"] == 0 < report["socket_bytes"]


def test_only_authentic_messages_count_and_each_only_once(glmfeed):
    port = free_port()
    trainer = start_fit(glmfeed, port, *KEYS, "--json")
    producer = Producer(port, glmfeed.cleanup, seals=True)
    sealing = next(producer.orders())
    ticket = derive(sealing, b"ticket")
    socket = producer.connect_sealed(sealing["port"], ticket)
    for refused in (ticket, (ticket[0][:8] + bytes(16), ticket[1]), None):
        assert not producer.connect_sealed(sealing["port"], refused)
    earlier = []

    def send(frames):
        wrong = [frames[0], *(np.ones_like(frame) for frame in frames[1:])]
        sealed = seal(sealing, frames)
        mixed = [*sealed[:-1], seal(sealing, wrong)[-1]]
        foreign = seal(sealing | {"secret": "0" * 40}, wrong)
        for message in (wrong, mixed, foreign, *earlier[-1:], sealed):
            socket.send_multipart(message)
        earlier.append(sealed)

    producer.serve(send)
    result = finish(trainer)
    report = json.loads(result.stdout)
    assert gap(glmfeed.model(), X, Y) < 1e-8
    assert report["sealed_bytes"] == report["socket_bytes"] > 0
    assert report["malformed"] >= 3 * report["batches"]
    assert report["duplicates"] >= report["batches"]
    assert "it is not authentic" in result.stderr and sealing["secret"] not in result.stderr


@pytest.mark.parametrize("flags", [[], ["--compress", "lz4", "--checksum"]])
def test_sealed_rows_change_no_bit_and_cannot_be_read_on_the_way(glmfeed, flags):
    rows = np.random.default_rng(0).normal(size=(20_000, 8))
    np.save("x.npy", rows)
    np.save("y.npy", rows.sum(axis=1) + np.cos(rows[:, 0]))
    job = ["x.npy", "--labels", "y.npy", "--batch-rows", 2000]
    port, sealed_port, taps = free_port(), free_port(), defaultdict(bytearray)
    feed = ["--listen", f"tcp://127.0.0.1:{port}", "--transport", "tcp", *KEYS, *flags]
    with ExitStack() as cleanup:
        link = Link("127.0.0.2", [port, port + 1, sealed_port], cleanup, taps)
        glmfeed.start("produce", "--connect", link.address, *KEYS)
        glmfeed.run("fit", *job, *feed, "--sealed-port", sealed_port, "-o", "model.json")
    assert glmfeed.model()["coef"] == glmfeed.fit(*job)["coef"]
    assert len(taps[sealed_port]) > 0
    for seen in taps.values():
        assert b"row_shape" not in seen
        assert not any(row.tobytes() in seen for row in rows[::1000])


def test_a_producer_behind_two_ports_uses_curve_and_the_trainer_says_so(glmfeed):
    port = free_port()
    feed = ["--listen", f"tcp://127.0.0.1:{port}", "--transport", "tcp", *KEYS, "--json"]
    with ExitStack() as cleanup:
        link = Link("127.0.0.2", [port, port + 1], cleanup)
        np.lib.format.open_memmap("x.npy", "w+", "f4", (17_000, 1024))
        glmfeed.start("produce", "--connect", link.address, *KEYS)
        done = glmfeed.run("profile", "x.npy", "--passes", 5, *feed)
    assert json.loads(done.stdout)["sealed_bytes"] == 0
    assert done.stderr.count("give --sealed-port a port that it can reach") == 1


@pytest.mark.parametrize("closed", ["control", "sealed"])
def test_sealing_goes_on_after_a_connection_is_closed(glmfeed, closed):
    ports = {"control": free_port(), "sealed": free_port()}
    metrics_port, taps = free_port(), defaultdict(bytearray)
    feed = ["--listen", f"tcp://127.0.0.1:{ports['control']}", "--transport", "tcp", *KEYS]
    feed += ["--sealed-port", ports["sealed"], "--metrics", f"127.0.0.1:{metrics_port}"]
    trainer = glmfeed.start("profile", "synthetic:rows=1e9,cols=4", "--batch-rows", 100, *feed)
    read_until(trainer, "listening")
    with ExitStack() as cleanup:
        forwarded = [ports["control"], ports["control"] + 1, ports["sealed"]]
        link = Link("127.0.0.2", forwarded, cleanup, taps)
        glmfeed.start("produce", "--connect", link.address, *KEYS, "--delay", "1ms")
        sealed = taps[ports["sealed"]]
        eventually(lambda: len(sealed) > 100_000)
        link.close_connections(ports[closed])
        eventually(lambda: len(link.ends[ports[closed]]) > 1)
        before, batches = len(sealed), reading(metrics_port, "batches_total")
        eventually(lambda: len(sealed) > before + 400_000)
        eventually(lambda: reading(metrics_port, "batches_total") > batches + 200)
        assert reading(metrics_port, "dropped_messages_total") == 0


def test_a_sealed_port_needs_keys_and_must_be_free(glmfeed):
    port = free_port()
    job = ["synthetic:rows=100,cols=2", "--sealed-port", port + 1]
    assert "--sealed-port needs --keys" in glmfeed.refusal(*job, "--listen", free_address())
    taken = glmfeed.refusal(*job, "--listen", f"tcp://127.0.0.1:{port}", *KEYS, code=1)
    assert "--sealed-port needs a free port" in taken
