"""Writes the model files and the exchange of a new format version, with the built program.

    PYTHONPATH=tests/end_to_end unshare --uts --map-root-user python tests/formats/capture.py FOLDER

A producer names itself after its host, so this needs a host name of its own to set.
"""

import socket
import sys
from pathlib import Path

import msgpack
import zmq
from program import Program, finish, free_port
from test_formats import EXCHANGE_FIT, MODEL_FITS, sockets, write_data


def relay(glmfeed):
    """Every message between a trainer and a producer, in order, as its channel and its frames."""
    near, far, messages = free_port(), free_port(), []
    with (
        sockets(near, zmq.DEALER, zmq.PUSH) as (orders, push),
        sockets(far, zmq.ROUTER, zmq.PULL) as (hellos, pull),
    ):
        listen = ["--listen", f"tcp://127.0.0.1:{near}"]
        trainer = glmfeed.start("fit", *EXCHANGE_FIT, *listen, "-o", "model.json")
        producer = glmfeed.start("produce", "--connect", f"tcp://127.0.0.1:{far}", "--threads", 1)
        while producer.poll() is None:
            for ready in zmq.select([orders, hellos, pull], [], [], 0.1)[0]:
                frames = ready.recv_multipart()
                if ready is hellos:
                    peer = frames.pop(0)
                    orders.send_multipart(frames)
                elif ready is orders:
                    hellos.send_multipart([peer, *frames])
                else:
                    push.send_multipart(frames)
                messages.append([{orders: "order", hellos: "hello", pull: "answer"}[ready], frames])
    finish(trainer)
    finish(producer)
    return messages


def capture(folder):
    socket.sethostname("producer")
    write_data(folder)
    glmfeed = Program(folder)
    with glmfeed.cleanup:
        for name, flags in MODEL_FITS.items():
            glmfeed.run("fit", *flags.split(), "-o", f"model-{name}-1.json")
        (folder / "exchange-1.msgpack").write_bytes(msgpack.packb(relay(glmfeed)))


if __name__ == "__main__":
    capture(Path(sys.argv[1]))
