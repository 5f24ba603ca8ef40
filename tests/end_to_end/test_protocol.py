"""A producer in plain pyzmq and msgpack, as docs/protocol.md describes one."""

import itertools
import json

import msgpack
import numpy as np
import pytest
import xxhash
import zmq
from oracle import gap, make_problem
from program import TIMEOUT_S, finish, free_port

pytestmark = pytest.mark.threads

X, Y = make_problem("poisson", 3000, 4)
BATCH_ROWS = 256
SCHEMA = [
    {"name": "x", "dtype": "float32", "row_shape": [4]},
    {"name": "y", "dtype": "float64", "row_shape": []},
]


def header(kind, **fields):
    return msgpack.packb({"version": 1, "type": kind, **fields})


def answer(run, lease):
    tag = {"run": run, "lease": lease["id"]}
    if lease["task"] == "describe":
        files = [{"path": "memory", "rows": len(X)}]
        return [
            header(
                "manifest",
                **tag,
                format="python",
                schema=SCHEMA,
                files=files,
                batch_rows=BATCH_ROWS,
            )
        ]
    first = lease["batch"] * BATCH_ROWS + lease["first_row"]
    rows = slice(first, first + lease["rows"])
    where = {key: lease[key] for key in ("batch", "first_row", "rows")}
    return [
        header("batch", **tag, slice=where, schema=SCHEMA, blocks=[lease["rows"]]),
        X[rows],
        Y[rows],
    ]


def serve(port, messages_for):
    """Serves one run, sending `messages_for(frames)` for each answer, and returns its end."""
    with (
        zmq.Context() as context,
        context.socket(zmq.DEALER) as control,
        context.socket(zmq.PUSH) as data,
    ):
        for socket, offset in ((control, 0), (data, 1)):
            socket.linger = 0
            socket.connect(f"tcp://127.0.0.1:{port + offset}")
        for _ in range(100 * TIMEOUT_S):
            control.send(header("hello", name="python"))
            order = msgpack.unpackb(control.recv()) if control.poll(100) else {"type": None}
            if order["type"] == "job":
                run = order["run"]
            elif order["type"] == "end":
                return order
            for lease in order.get("leases", []):
                for frames in messages_for(answer(run, lease)):
                    data.send_multipart(frames)
    raise AssertionError("the run did not end")


def start_fit(glmfeed, port, *flags):
    address = f"tcp://127.0.0.1:{port}"
    return glmfeed.start(
        "fit", "memory", "--family", "poisson", "--listen", address, "-o", "model.json", *flags
    )


def test_noise_and_duplicates_beside_the_answers_are_dropped(glmfeed):
    port = free_port()
    trainer = start_fit(glmfeed, port, "--json")
    noise = [[b"\xc1junk"], [b""], [msgpack.packb({"version": 2, "type": "batch"}), b"1234"]]
    assert not serve(port, lambda frames: [*noise, frames, frames])["refusal"]
    result = finish(trainer)
    assert "warning: a data message was dropped" in result.stderr
    report = json.loads(result.stdout)
    assert gap(glmfeed.model(), X, Y) < 1e-8
    assert report["malformed"] >= 3 * report["batches"]
    assert report["duplicates"] >= report["batches"]


def test_a_producer_that_answers_wrongly_is_told_why(glmfeed):
    port = free_port()
    trainer = start_fit(glmfeed, port, "--wait", "3s")

    def cut_short(frames):
        return [frames if len(frames) == 1 else [frames[0], np.zeros(3, "f4"), frames[2]]]

    assert "12 bytes" in serve(port, cut_short)["refusal"]
    assert "producer python was refused" in finish(trainer, 1).stderr


def test_a_damaged_answer_fails_its_checksum_and_is_asked_for_again(glmfeed):
    port, turns = free_port(), itertools.count()
    trainer = start_fit(glmfeed, port, "--checksum", "--json")

    def sealed(frames):
        frames = [bytes(frame) for frame in frames]
        frames.append(xxhash.xxh3_64_intdigest(b"".join(frames)).to_bytes(8, "little"))
        if next(turns) % 3 == 1:
            frames[-2] = frames[-2][:-1] + bytes([frames[-2][-1] ^ 0x40])
        return [frames]

    assert not serve(port, sealed)["refusal"]
    report = json.loads(finish(trainer).stdout)
    assert gap(glmfeed.model(), X, Y) < 1e-8
    assert report["retries"] >= report["malformed"] >= 6


def test_a_producer_without_checksums_is_refused_where_they_are_asked_for(glmfeed):
    port = free_port()
    start_fit(glmfeed, port, "--checksum")
    assert "checksum" in serve(port, lambda frames: [frames])["refusal"]


def test_a_producer_that_cannot_sum_is_refused_where_producers_compute(glmfeed):
    port = free_port()
    start_fit(glmfeed, port, "--compute", "producer")
    assert "[[compute=producer]]" in serve(port, lambda frames: [frames])["refusal"]


@pytest.mark.parametrize(("failures", "code"), [(3, 0), (10**6, 1)])
def test_a_batch_that_fails_is_tried_again_but_not_for_ever(glmfeed, failures, code):
    port, turns = free_port(), itertools.count()
    trainer = start_fit(glmfeed, port)

    def failing(frames):
        own = msgpack.unpackb(frames[0])
        if own["type"] != "batch" or own["slice"]["batch"] != 0 or next(turns) >= failures:
            return [frames]
        fields = {
            "run": own["run"],
            "lease": own["lease"],
            "fault": "run",
            "message": "disk asleep",
        }
        return [[header("failure", **fields)]]

    serve(port, failing)
    log = finish(trainer, code).stderr
    assert "disk asleep" in log and ("error: disk asleep" in log) == (code == 1)


def test_bad_control_messages_are_dropped_and_counted(glmfeed):
    port = free_port()
    trainer = start_fit(glmfeed, port, "--json")
    bad = {
        "over 65536 bytes": header("hello", name="x" * 10**6),
        "version": msgpack.packb({"version": 2, "type": "hello", "name": "x"}),
        "": b"\xc1",
    }
    with zmq.Context() as context, context.socket(zmq.DEALER) as control:
        control.linger = 0
        control.connect(f"tcp://127.0.0.1:{port}")
        for reason, message in bad.items():
            control.send(message)
            assert control.poll(1000 * TIMEOUT_S)
            assert reason in msgpack.unpackb(control.recv())["refusal"]
    serve(port, lambda frames: [frames])
    assert json.loads(finish(trainer).stdout)["malformed"] == len(bad)
