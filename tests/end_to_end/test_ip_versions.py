"""Names, wildcards, keys and probes on IPv4, IPv6 and both, between network namespaces."""

import ctypes
import errno
import json
import os
import platform
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from namespaces import Network, ip
from program import PROGRAM, TIMEOUT_S, eventually, finish, read_until

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and ip"),
    pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="needs IPv6"),
]

JOB = ["synthetic:rows=2000,cols=3"]
KEYS = ["--keys", "keys"]
BOTH = (4, 6)


@pytest.fixture
def network(glmfeed, tmp_path):
    glmfeed.run("keygen", "keys")
    with Network(tmp_path, BOTH) as network:
        yield network


def start(host, *args, **options):
    return host.start(PROGRAM, *args, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def listen(host, place, *flags, **options):
    flags = ["--listen", f"tcp://{place}:5555", "--transport", "tcp", "--wait", TIMEOUT_S, *flags]
    return start(host, "fit", *JOB, *flags, "-o", "model.json", **options)


def connect(host, place, *flags, **options):
    return start(host, "produce", "--connect", f"tcp://{place}:5555", *flags, **options)


def check_fit(trainer, *producers):
    for process in (trainer, *producers):
        finish(process)
    assert json.loads(Path("model.json").read_text())["rows"] == 2000


def accepts(client, address, port):
    with client.entered():
        try:
            socket.create_connection((address, port), timeout=30).close()
        except ConnectionRefusedError:
            return False
    return True


@pytest.mark.parametrize("versions", [(4,), (6,)], ids=str)
@pytest.mark.parametrize("place", ["0.0.0.0", "*", "[::]", "trainer", "eth0"])
def test_a_network_of_one_version_needs_no_other_flags(network, versions, place):
    server, client = network.add_host(versions), network.add_host(versions)
    network.set_names({"trainer": server})
    check_fit(listen(server, place, *KEYS), connect(client, "trainer", *KEYS))


@pytest.mark.parametrize("place", ["0.0.0.0", "trainer", "eth0"])
def test_one_trainer_takes_producers_of_both_versions(network, place):
    server, *clients = (network.add_host(versions) for versions in (BOTH, (4,), (6,)))
    network.set_names({"trainer": server})
    trainer = listen(server, place, *KEYS, "--min-producers", 2)
    check_fit(trainer, *(connect(client, "trainer", *KEYS) for client in clients))


@pytest.mark.threads
@pytest.mark.parametrize("place", ["192.0.2.1", "[2001:db8::1]"])
@pytest.mark.parametrize("guard", [KEYS, ["--insecure"], []], ids=str)
def test_a_producer_finds_the_one_address_of_a_name_that_listens(network, place, guard):
    server, client = network.add_host(), network.add_host()
    network.set_names({"trainer": server})
    check_fit(listen(server, place, *guard or ["--insecure"]), connect(client, "trainer", *guard))


def test_an_address_that_never_answers_is_passed_over(network):
    server, client = network.add_host(), network.add_host()
    silent = "neighbour add 2001:db8::99 lladdr 02:00:00:00:00:99 dev eth0"
    ip("-n", client.namespace, *silent.split())
    network.set_names({"trainer": ["2001:db8::99", server.addresses[4]]})
    check_fit(listen(server, "*", *KEYS), connect(client, "trainer", *KEYS))


def test_a_producer_follows_a_name_that_appears_and_then_moves(network):
    first, second, client = (network.add_host(versions) for versions in ((4,), (6,), BOTH))
    connect(client, "trainer", *KEYS, "--stay")
    for server in (first, second):
        trainer = listen(server, "0.0.0.0", *KEYS)
        read_until(trainer, "listening")
        network.set_names({"trainer": server})
        check_fit(trainer)


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("[::1]", "localhost"),
        ("127.0.0.1", "localhost"),
        ("localhost", "[::1]"),
        ("lo", "[0:0:0:0:0:0:0:1]"),
        ("[::ffff:127.0.0.1]", "127.0.0.1"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
    ],
)
def test_loopback_needs_no_keys(network, place, name):
    host = network.add_host()
    check_fit(listen(host, place), connect(host, name))


@pytest.mark.parametrize("place", ["[::]", "[2001:db8::1]", "[::ffff:192.0.2.1]", "mixed", "eth0"])
def test_every_other_address_needs_keys(network, place):
    host = network.add_host()
    network.set_names({"mixed": ["127.0.0.1", host.addresses[6]]})
    assert "give --keys" in finish(listen(host, place), code=2).stderr


def test_a_link_local_address_names_its_interface(network):
    server, client = network.add_host(), network.add_host()
    for number, host in enumerate((server, client), 1):
        ip("-n", host.namespace, "address", "add", f"fe80::{number}/64", "dev", "eth0", "nodad")
    place = "[fe80::1%eth0]"
    check_fit(listen(server, place, *KEYS), connect(client, place, *KEYS))


@pytest.mark.parametrize(
    ("place", "versions", "opened"),
    [("0.0.0.0", BOTH, [4]), ("0.0.0.0", (6,), [6]), ("*", BOTH, [4, 6]), ("[::]", BOTH, [4, 6])],
    ids=str,
)
def test_ports_without_keys_open_to_ipv6_if_asked_or_alone(network, place, versions, opened):
    server, client = network.add_host(versions), network.add_host(versions)
    read_until(listen(server, place, "--insecure", "--metrics", f"{place}:9090"), "listening")
    for port in (5555, 5556, 9090):
        assert [v for v in versions if accepts(client, server.addresses[v], port)] == opened
    for version in opened:
        eventually(lambda own=server.addresses[version]: client.get(own, 9090, "/readyz"))


@pytest.mark.parametrize(
    ("place", "shown"), [("*", "THIS-HOST"), ("[2001:db8:0::1]", "[2001:db8::1]")]
)
def test_messages_give_an_address_that_a_producer_can_use(network, place, shown):
    flags = ["--listen", f"tcp://{place}:5555", "--wait", 0.1, *KEYS, "-o", "model.json"]
    log = finish(start(network.add_host(), "fit", *JOB, *flags), code=1).stderr
    assert log.replace("'", "").count(f"--connect tcp://{shown}:5555") == 2


def test_an_address_of_another_host_is_refused(network):
    log = finish(listen(network.add_host(), "[2001:db8::7]", *KEYS), code=2).stderr
    assert "does not have the address [2001:db8::7]" in log


def remove_ipv6():
    """Makes socket(AF_INET6, ...) fail in this process, as under a kernel without IPv6."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06  # A filter for seccomp(2).
    steps = [
        (load, 0, 0, 0),
        (jump_if_equal, 0, 3, {"x86_64": 41, "aarch64": 198}[platform.machine()]),
        (load, 0, 0, 16),
        (jump_if_equal, 0, 1, socket.AF_INET6),
        (give, 0, 0, 0x50000 | errno.EAFNOSUPPORT),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    set_seccomp, with_filter = 22, 2
    assert ctypes.CDLL(None).prctl(set_seccomp, with_filter, program) == 0


@pytest.mark.parametrize("place", ["0.0.0.0", "*", "[::]", "trainer"])
def test_a_kernel_without_ipv6_uses_ipv4(network, place):
    server, client = network.add_host(), network.add_host()
    network.set_names({"trainer": server})
    trainer = listen(server, place, *KEYS, "--metrics", f"{place}:9090", preexec_fn=remove_ipv6)
    eventually(lambda: client.get(server.addresses[4], 9090, "/healthz"))
    assert not accepts(client, server.addresses[6], 5555)
    check_fit(trainer, connect(client, "trainer", *KEYS, preexec_fn=remove_ipv6))


def test_wrong_keys_are_explained_when_the_trainer_has_a_name(glmfeed, network):
    server, client = network.add_host(), network.add_host()
    network.set_names({"trainer": server})
    listen(server, "192.0.2.1", *KEYS)
    # libzmq often hangs up before its greeting shows the keys, so this may take many attempts.
    assert "needs --keys" in finish(connect(client, "trainer"), code=1).stderr
    glmfeed.run("keygen", "other")
    read_until(connect(client, "trainer", "--keys", "other"), "keeps ending the handshake")
    shutil.copy("keys/trainer.public", "other")
    assert "refused this" in finish(connect(client, "trainer", "--keys", "other"), code=1).stderr
