"""serve and stream keep other users out, as the program does."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import test_other_users
from glmfeed import serve, stream
from program import eventually, finish, free_address, read_until
from test_other_users import JOB, OTHER

pytestmark = test_other_users.pytestmark
start_as = test_other_users.start_as


def test_serve_needs_insecure_for_another_users_trainer(glmfeed, start_as, recwarn):
    address, called = free_address(), threading.Event()

    def make(number):
        called.set()
        return {"x": np.ones((4, 1))}

    def has_refused():
        return any(f"(uid {OTHER})" in str(warning.message) for warning in recwarn)

    job = ["profile", "external:", "--listen", address]
    trainer = start_as(OTHER, *job, "--insecure")
    with ThreadPoolExecutor() as pool:
        strict = pool.submit(serve, make, 1, address)
        eventually(has_refused)
        assert not called.is_set()
        serve(make, 1, address, insecure=True)
        finish(trainer)
        glmfeed.run(*job)
        strict.result()


def test_a_stream_takes_no_batch_from_another_user(glmfeed, start_as, recwarn):
    address = free_address()
    intruder = start_as(OTHER, "produce", "--connect", address, "--insecure")

    def count_rows():
        with stream(*JOB, listen=address) as batches:
            return sum(len(batch["x"]) for batch in batches)

    with ThreadPoolExecutor() as pool:
        rows = pool.submit(count_rows)
        read_until(intruder, "keeps ending the handshake")
        glmfeed.start("produce", "--connect", address)
        assert rows.result() == 2000
    assert sum(f"(uid {OTHER})" in str(warning.message) for warning in recwarn) == 1
