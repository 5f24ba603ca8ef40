"""A server that fails or throttles is asked again, within limits that the error names."""

import itertools
import signal
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from models import bits
from object_servers import Reply, closed_port, s3_error
from program import finish, free_address, read_until
from served_data import assert_same_fit, is_later_range, store
from stored_data import named

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("trouble", ["500", "429", "cut", "stall", "short ranges", "no ranges"])
def test_a_troubled_server_gives_the_same_fit(glmfeed, server, environment, trouble):
    environment(GLMFEED_HTTP_TIMEOUT=1 if trouble == "stall" else 30)
    count, troubled = itertools.count(), []

    def fault(request):
        if trouble == "no ranges":
            del request.headers["range"]
        elif trouble == "short ranges":
            first, last = map(int, request.headers["range"][6:].split("-"))
            request.headers["range"] = f"bytes={first}-{min(last, first + 20_000)}"
        elif not is_later_range(request) or next(count) > 0:
            return None
        troubled.append(request)
        if trouble in ("cut", "stall"):
            return replace(server.answer(request), cut_at=10, stalls=trouble == "stall")
        return trouble.isdigit() and Reply(int(trouble))

    server.fault = fault
    assert_same_fit(glmfeed, store(), f"{server.url}/b/data/")
    assert troubled


def test_retries_end_with_the_url_and_the_cause(glmfeed, server, environment):
    server.fault = lambda request: s3_error(503, "SlowDown")
    error = glmfeed.refusal("s3://b/x.csv", "--target", "y", code=1)
    assert "s3://b/x.csv: cannot be read in 3 attempts: HTTP 503 SlowDown" in error
    assert len(server.requests) == 3 * 4, "the trainer gives a lease that fails four times"
    with closed_port() as url:
        assert "connect" in glmfeed.refusal(f"{url}/x.csv", "--target", "y", code=1)


def test_throttling_is_waited_out_however_many_attempts_it_takes(glmfeed, server):
    refusals = iter(range(5))  # Other failures get 3 attempts.
    server.fault = lambda request: next(refusals, None) is not None and Reply(429)
    assert_same_fit(glmfeed, store(), "s3://b/data/")
    ranges = [(request.path, request.headers["range"]) for request in server.requests]
    assert len(set(ranges[:6])) == 1


@pytest.mark.threads
@pytest.mark.parametrize("form", ["seconds", "date"])
def test_the_trainer_outwaits_a_producer_that_heeds_retry_after(glmfeed, server, environment, form):
    environment(GLMFEED_HTTP_TIMEOUT=1)
    asked = {}

    def fault(request):
        if not is_later_range(request):
            return None
        times = asked.setdefault((request.path, request.headers["range"]), [])
        times.append(time.monotonic())
        after = 3 if form == "seconds" else formatdate(time.time() + 4, usegmt=True)
        is_first = times is next(iter(asked.values())) and len(times) == 1
        return is_first and Reply(429, headers={"Retry-After": after})

    server.fault = fault
    args = store()
    model = glmfeed.fit(*named(args, "s3://b/data/"), "--wait", 2, "--threads", 1)
    assert bits(model) == bits(glmfeed.fit(*named(args, "served/b/data/"), "--threads", 1))
    refused, again, *_ = next(iter(asked.values()))
    assert again - refused >= 3
    assert model["log"].count("throttled (HTTP 429); trying again for up to 360 s") == 1


def test_patience_with_throttling_is_spent_once_and_not_for_each_lease(
    glmfeed, server, environment
):
    environment(GLMFEED_HTTP_PATIENCE=1)
    server.fault = lambda request: Reply(429, headers={"Retry-After": 3000})
    error = glmfeed.refusal("s3://b/x.csv", "--target", "y", code=1)
    assert "s3://b/x.csv: still throttled after 1 s: HTTP 429; GLMFEED_HTTP_PATIENCE" in error
    assert len(server.requests) == 2 + 3, "the trainer gives a lease that fails four times"


@pytest.mark.parametrize("producers", [[], ["--producers", 1]])
def test_ctrl_c_ends_a_wait_for_a_throttling_server(glmfeed, server, producers):
    server.fault = lambda request: Reply(429, headers={"Retry-After": 300})
    trainer = glmfeed.start("fit", "s3://b/x.csv", "--target", "y", "-o", "model.json", *producers)
    read_until(trainer, "throttled")
    trainer.send_signal(signal.SIGINT)
    finish(trainer, -signal.SIGINT)


def test_a_throttled_producer_that_is_terminated_leaves_its_work_to_another(glmfeed, server):
    args, address = store(), free_address()
    server.fault = lambda request: Reply(429, headers={"Retry-After": 300})
    first = glmfeed.start("produce", "--connect", address, "--root", "s3://b/data")
    trainer = glmfeed.start("fit", *named(args), "--listen", address, "-o", "model.json")
    read_until(first, "throttled")
    first.terminate()
    finish(first)
    glmfeed.start("produce", "--connect", address, "--root", "served/b/data")
    finish(trainer)
    assert bits(glmfeed.model()) == bits(glmfeed.fit(*named(args, "served/b/data/")))
