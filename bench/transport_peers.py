"""What people use today to move batches between processes. Each sends slices of one mapped file.

Each function is a generator: it yields the bytes of every batch that arrives, until it is closed.
"""

import itertools
import logging
import mmap
import multiprocessing
import socket
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import zmq
from numpy.typing import NDArray

Arrivals = Generator[int, None, None]
PROCESSES = multiprocessing.get_context("spawn")


@cache
def mapped(path: Path) -> NDArray[np.uint8]:
    with path.open("rb") as file:
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        return np.frombuffer(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ), np.uint8)


def batch(path: Path, size: int, number: int) -> NDArray[np.float32]:
    first = number % (len(mapped(path)) // size) * size
    return mapped(path)[first : first + size].view(np.float32)


def batches(path: Path, size: int) -> Iterator[NDArray[np.float32]]:
    return (batch(path, size, number) for number in itertools.count())


def in_flight(size: int) -> int:
    """The number of batches that glmfeed prefetches by default."""
    return max(min((16 << 20) // size, 64), min(max((64 << 20) // size, 3), 8))


@contextmanager
def sender(function: Callable[..., None], *args: object) -> Iterator[None]:
    process = PROCESSES.Process(target=function, args=args)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def send_raw(port: int, path: Path, size: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection, suppress(ConnectionError):
        for array in batches(path, size):
            connection.sendall(array.data)


def raw_socket(path: Path, size: int) -> Arrivals:
    """Receives into one reused buffer, with no framing: the most that a socket gives."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        sender(send_raw, server.getsockname()[1], path, size),
        server.accept()[0] as connection,
    ):
        buffer = bytearray(size)
        while True:
            yield connection.recv_into(buffer, 0, socket.MSG_WAITALL)


def send_pyzmq(port: int, path: Path, size: int, server_key: bytes | None) -> None:
    push = zmq.Context().socket(zmq.PUSH)
    if server_key:
        push.curve_serverkey = server_key
        push.curve_publickey, push.curve_secretkey = zmq.curve_keypair()
    push.sndhwm = in_flight(size)
    push.connect(f"tcp://127.0.0.1:{port}")
    for array in batches(path, size):
        header = msgpack.packb({"dtype": array.dtype.str, "shape": array.shape})
        push.send_multipart([header, array.data], copy=False)


def pyzmq_msgpack(path: Path, size: int, keys: tuple[bytes, bytes] | None = None) -> Arrivals:
    """A msgpack header and a raw frame, with no copy in Python on either side."""
    with zmq.Context() as context, context.socket(zmq.PULL) as pull:
        pull.rcvhwm = in_flight(size)
        if keys:
            pull.curve_server, pull.curve_secretkey = True, keys[1]
        port = pull.bind_to_random_port("tcp://127.0.0.1")
        with sender(send_pyzmq, port, path, size, keys and keys[0]):
            while True:
                header, frame = pull.recv_multipart(copy=False)
                fields = msgpack.unpackb(header.bytes)
                yield np.frombuffer(frame.buffer, fields["dtype"]).reshape(fields["shape"]).nbytes


def pyzmq_curve(path: Path, size: int) -> Arrivals:
    return pyzmq_msgpack(path, size, zmq.curve_keypair())


def connect_tensorcom(url: str, size: int) -> Any:
    """Sets the high-water marks first: the default of 1,000 batches would take all memory."""
    from tensorcom import Connection

    connection = Connection(multipart=True)
    connection.context.sndhwm = connection.context.rcvhwm = in_flight(size)
    connection.connect(url)
    return connection


def send_tensorcom(port: int, path: Path, size: int) -> None:
    connection = connect_tensorcom(f"zpush://127.0.0.1:{port}", size)
    for array in batches(path, size):
        connection.send([array])


def tensorcom(path: Path, size: int) -> Arrivals:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    connection = connect_tensorcom(f"zpull://127.0.0.1:{port}", size)
    try:
        with sender(send_tensorcom, port, path, size):
            while True:
                yield connection.recv()[0].nbytes
    finally:
        connection.socket.close(0)


def dask_gather(path: Path, size: int) -> Arrivals:
    """Batches are computed beforehand, and gathered straight from their worker, many at once."""
    from distributed import Client, LocalCluster

    logging.disable(logging.WARNING)
    options: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": logging.CRITICAL,
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster) as client,
    ):
        count = in_flight(size)
        futures = [client.submit(batch, path, size, number) for number in range(4 * count)]
        for first in itertools.cycle(range(0, len(futures), count)):
            arrays = client.gather(futures[first : first + count], direct=True)
            yield sum(array.nbytes for array in arrays)


def send_shared(name: str, free: Any, full: Any, path: Path, size: int) -> None:
    memory = SharedMemory(name)
    slots = np.ndarray((in_flight(size), size // 4), np.float32, memory.buf)
    for slot, array in zip(itertools.cycle(slots), batches(path, size)):
        free.acquire()
        slot[:] = array
        full.release()


def shared_memory(path: Path, size: int) -> Arrivals:
    """A ring of slots between two semaphores. Every byte is written and read."""
    count = in_flight(size)
    memory = SharedMemory(create=True, size=count * size)
    free, full = PROCESSES.Semaphore(count), PROCESSES.Semaphore(0)
    try:
        with sender(send_shared, memory.name, free, full, path, size):
            for slot in itertools.cycle(range(count)):
                full.acquire()
                np.ndarray(size // 8, np.int64, memory.buf, slot * size).sum()
                free.release()
                yield size
    finally:
        memory.close()
        memory.unlink()
