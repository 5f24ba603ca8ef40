"""Keys keep strangers out of both sockets."""

import json
import shutil
import stat
from contextlib import ExitStack
from pathlib import Path

import msgpack
import pytest
import zmq
from program import TIMEOUT_S, finish, free_address, free_port, read_until
from zmq.utils.monitor import recv_monitor_message

pytestmark = pytest.mark.threads

JOB = ["synthetic:rows=2000,cols=3", "--transport", "tcp"]


@pytest.fixture
def keys(glmfeed):
    """Each side has only its own two files."""
    glmfeed.run("keygen", "all")
    for side, names in {
        "trainer": ["trainer.secret", "allowed_producers"],
        "producer": ["producer.secret", "trainer.public"],
    }.items():
        Path(side).mkdir()
        for name in names:
            shutil.copy(f"all/{name}", side)


def test_keys_are_private_and_never_replaced(glmfeed, keys):
    secret = Path("all/trainer.secret")
    before = secret.read_text()
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert (
        zmq.curve_public(before.strip().encode()) == Path("all/trainer.public").read_bytes().strip()
    )
    assert "never replaced" in glmfeed.run("keygen", "all", code=2).stderr
    assert secret.read_text() == before


def test_keys_change_no_bit_and_a_further_producer_can_be_listed(glmfeed, keys):
    glmfeed.run("keygen", "second", "--trainer", "trainer")
    address = free_address()
    producers = [
        glmfeed.start("produce", "--connect", address, "--keys", folder)
        for folder in ("producer", "second")
    ]
    model = glmfeed.fit(*JOB, "--listen", address, "--keys", "trainer", "--min-producers", 2)
    assert model["coef"] == glmfeed.fit(JOB[0])["coef"]
    for producer in producers:
        finish(producer)


@pytest.mark.parametrize(("kind", "offset"), [(zmq.DEALER, 0), (zmq.PUSH, 1)])
def test_knowing_the_trainers_public_key_opens_neither_socket(glmfeed, keys, kind, offset):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    flags = ["--listen", address, "--keys", "trainer", "--json", "-o", "model.json"]
    trainer = glmfeed.start("fit", *JOB, *flags)
    with ExitStack() as stack:
        socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(kind))
        socket.linger = 0
        socket.curve_serverkey = Path("all/trainer.public").read_bytes().strip()
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        monitor = stack.enter_context(socket.get_monitor_socket(events))
        socket.connect(f"tcp://127.0.0.1:{port + offset}")
        socket.send(msgpack.packb({"version": 1, "type": "hello", "name": "stranger"}))
        assert monitor.poll(1000 * TIMEOUT_S)
        assert recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_FAILED_AUTH
        socket.disable_monitor()
    read_until(trainer, "a peer was refused")
    glmfeed.start("produce", "--connect", address, "--keys", "producer")
    report = json.loads(finish(trainer).stdout)
    assert len(report["producers"]) == 1 and report["malformed"] == 0


def test_a_producer_is_told_what_is_wrong_with_its_keys(glmfeed, keys):
    glmfeed.run("keygen", "other")
    shutil.copytree("other", "unlisted")
    shutil.copy("all/trainer.public", "unlisted")
    address = free_address()
    glmfeed.start("fit", *JOB, "--listen", address, "--keys", "trainer", "-o", "model.json")
    connect = ["produce", "--connect", address]
    assert "allowed_producers" in glmfeed.run(*connect, "--keys", "unlisted", code=1).stderr
    read_until(glmfeed.start(*connect), "--keys")
    read_until(glmfeed.start(*connect, "--keys", "other"), "--keys")


@pytest.mark.parametrize(
    ("text", "message"), [("", "holds no key"), ("# none\nshort\n", "allowed_producers:2")]
)
def test_a_bad_list_admits_nobody(glmfeed, keys, text, message):
    Path("trainer/allowed_producers").write_text(text)
    assert message in glmfeed.refusal(*JOB, "--listen", free_address(), "--keys", "trainer")
    assert "--keys needs --listen" in glmfeed.refusal(*JOB, "--keys", "all")
