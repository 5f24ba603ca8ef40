"""Data on S3 and on web servers gives the model that local files give, or a clear error."""

import contextlib
import itertools
import os
import signal
import time
from collections import Counter
from dataclasses import replace
from email.utils import formatdate
from pathlib import Path

import numpy as np
import pytest
import stored_data
from models import bits
from object_servers import (
    KEY_ID,
    KEYS,
    SECRET,
    Reply,
    Server,
    closed_port,
    isolate,
    make_certificate,
    redirect,
    s3_error,
    seaweed,
)
from program import finish, free_address, read_until
from stored_data import LISTED, UNLISTED, named

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def environment(glmfeed, monkeypatch, tmp_path):
    """Sets variables. None is inherited, and the endpoint is never AWS's."""

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, str(value))

    isolate(monkeypatch, tmp_path, glmfeed.cleanup.enter_context(closed_port()))
    set_variables(GLMFEED_HTTP_ATTEMPTS=3)
    return set_variables


@pytest.fixture
def serve(glmfeed, environment, tmp_path):
    """Starts a server, which becomes the endpoint of S3."""

    def start(certificate=None):
        server = Server(tmp_path / "served", certificate)
        glmfeed.cleanup.callback(server.close)
        environment(AWS_ENDPOINT_URL=server.url)
        return server

    return start


@pytest.fixture
def server(serve):
    return serve()


def store(write=stored_data.npy):
    """Writes the data set to the folder `data` of the bucket `b`."""
    os.makedirs("served/b/data")
    with contextlib.chdir("served/b/data"):
        return write()


def assert_same_fit(glmfeed, args, prefix, *more):
    local = glmfeed.fit(*named(args, "served/b/data/"))
    assert bits(glmfeed.fit(*named(args, prefix), *more)) == bits(local)


def is_later_range(request):
    return not request.headers.get("range", "bytes=0-").startswith("bytes=0-")


@pytest.mark.threads
@pytest.mark.parametrize("write", UNLISTED + LISTED)
def test_every_source_is_read_from_s3_with_signed_requests(glmfeed, server, environment, write):
    environment(**KEYS, AWS_SESSION_TOKEN="to/ken+", AWS_REGION="eu-west-3")
    assert_same_fit(glmfeed, store(write), "s3://b/data/")
    assert all(request.is_signed_for("eu-west-3") for request in server.requests)
    assert {request.headers["x-amz-security-token"] for request in server.requests} == {"to/ken+"}


@pytest.mark.parametrize("write", UNLISTED)
def test_every_source_is_read_over_https_without_the_keys(
    glmfeed, serve, environment, tmp_path, write
):
    certificate = make_certificate(tmp_path)
    server = serve(certificate)
    environment(**KEYS, AWS_SESSION_TOKEN="token", SSL_CERT_FILE=certificate[0])
    assert_same_fit(glmfeed, store(write), f"{server.url}/b/data/")
    sent = {name for request in server.requests for name in request.headers}
    assert sent <= {"host", "user-agent", "accept", "range", "if-match"}


def test_a_certificate_must_be_trusted_and_https_is_never_left(
    glmfeed, serve, environment, tmp_path
):
    certificate = make_certificate(tmp_path)
    plain, secure, args = serve(), serve(certificate), store()
    assert "AWS_CA_BUNDLE" in glmfeed.refusal(*named(args, "s3://b/data/"))
    environment(AWS_CA_BUNDLE=certificate[0])
    assert_same_fit(glmfeed, args, "s3://b/data/")
    assert "not trusted" in glmfeed.refusal(*named(args, f"{secure.url}/b/data/"))
    environment(SSL_CERT_FILE=certificate[0])
    secure.fault = lambda request: redirect(plain.url + request.path)
    for prefix in ("s3://b/data/", f"{secure.url}/b/data/"):
        assert "not https" in glmfeed.refusal(*named(args, prefix))
    assert not plain.requests


def test_a_batch_takes_one_request_over_a_kept_connection(glmfeed, server):
    store(lambda: np.save("x.npy", np.ones((20 * 2**14, 8))))
    glmfeed.run("inspect", "s3://b/data/x.npy", "--batch-rows", 2**14, "-o", "out.npy")
    assert np.load("out.npy").sum() == 20 * 2**17
    assert 20 <= len(server.requests) <= 30
    assert len({request.port for request in server.requests}) <= 2 + os.cpu_count()


def test_small_reads_in_order_are_fetched_ahead(glmfeed, server):
    store(lambda: np.save("x.npy", np.ones((2**16, 8))))
    glmfeed.run("inspect", "s3://b/data/x.npy", "--batch-rows", 128, "-o", "out.npy")
    assert np.load("out.npy").sum() == 2**19
    assert len(server.requests) < 512 / 8


def test_only_the_needed_parts_of_an_nwb_file_are_read_beside_its_digest(glmfeed, server):
    assert_same_fit(glmfeed, store(stored_data.nwb), "s3://b/data/")
    ranges = [request.headers["range"][6:].split("-") for request in server.requests]
    size = os.path.getsize("served/b/data/session.nwb")
    assert size < sum(int(last) - int(first) for first, last in ranges) < 1.1 * size


@pytest.mark.parametrize("write", [stored_data.zarr_2, stored_data.zarr_shards])
@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_denied_chunk_is_an_error_and_not_an_absent_one(glmfeed, server, write, scheme):
    args, prefix = store(write), "s3://b/data/" if scheme == "s3" else f"{server.url}/b/data/"
    chunk = "x.zarr/2.0" if write == stored_data.zarr_2 else "store/x/c/1/0"
    server.fault = lambda request: request.path.endswith(chunk) and s3_error(403, "AccessDenied")
    error = glmfeed.refusal(*named(args, prefix))
    assert f"{prefix}{chunk}: access is denied (HTTP 403 AccessDenied)" in error
    assert len(server.asked_for(chunk)) == 1


@pytest.mark.parametrize(("status", "code"), [(403, 2), (503, 1)])
def test_a_chunk_that_fails_while_rows_are_read_is_not_called_damaged(
    glmfeed, server, status, code
):
    store(stored_data.zarr_2)
    server.fault = lambda request: "range" not in request.headers and Reply(status)
    feed = glmfeed.start_rooted_producer("s3://b/data")
    error = glmfeed.refusal("x.zarr", "--labels", "y.npy", *feed, code=code)
    assert "s3://b/data/x.zarr/" in error and f"HTTP {status}" in error and "damaged" not in error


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


def test_a_wrong_range_and_a_large_file_without_ranges_are_refused(glmfeed, server):
    args = named(store(), f"{server.url}/b/data/")
    server.fault = lambda request: request.headers.update(range="bytes=0-65535")
    assert "when it was asked for byte" in glmfeed.refusal(*args, code=1)
    server.fault = lambda request: Reply(200, b"abc", {"Content-Length": 2**30}, cut_at=3)
    assert "ignores requests for ranges" in glmfeed.refusal(*args)
    server.fault = lambda request: Reply(206, b"abc", {"Content-Range": "bytes 0-2/*"})
    assert "does not tell the file's size" in glmfeed.refusal(*args, code=1)


@pytest.mark.parametrize("write", [stored_data.npy, stored_data.nwb])
@pytest.mark.parametrize("heeds_condition", [True, False])
def test_an_object_that_is_replaced_in_mid_run_is_noticed(glmfeed, server, write, heeds_condition):
    args = named(store(write), "s3://b/data/")

    def fault(request):
        if is_later_range(request):
            path = Path(f"served{request.path}")
            path.write_bytes(path.read_bytes()[:-3] + b"new")
            if not heeds_condition:
                del request.headers["if-match"]

    server.fault = fault
    assert f"{args[0]}: the file changed during the run" in glmfeed.refusal(*args)


@pytest.mark.parametrize(
    "answer",
    [
        s3_error(301, "PermanentRedirect", **{"x-amz-bucket-region": "ap-south-1"}),
        s3_error(400, "AuthorizationHeaderMalformed", "<Region>ap-south-1</Region>"),
    ],
)
def test_the_region_of_a_bucket_is_learnt(glmfeed, server, environment, answer):
    environment(**KEYS)
    server.fault = lambda request: not request.is_signed_for("ap-south-1") and answer
    assert_same_fit(glmfeed, store(), "s3://b/data/")


def test_keys_come_from_variables_or_a_profile_and_else_there_are_none(
    glmfeed, server, environment
):
    args = store()
    server.fault = lambda request: not request.is_signed_for("eu-north-1") and Reply(403)
    error = glmfeed.refusal(*named(args, "s3://b/data/"))
    assert "x.npy: access is denied (HTTP 403); no keys" in error
    assert not any("authorization" in request.headers for request in server.requests)

    os.mkdir(".aws")
    Path(".aws/config").write_text("[profile lab]\nregion = eu-north-1\ns3 =\n  region = other\n")
    keys = f"aws_access_key_id={KEY_ID}\r\naws_secret_access_key = {SECRET}\r\n"
    Path(".aws/credentials").write_text(f"[lab]\n{keys}[default]\n{keys.replace('+', '-')}")
    environment(AWS_PROFILE="lab")
    assert_same_fit(glmfeed, args, "s3://b/data/")
    os.rename(".aws", "moved")
    assert 'has a profile "lab"' in glmfeed.refusal(*named(args, "s3://b/data/"))
    environment(AWS_CONFIG_FILE="moved/config", AWS_SHARED_CREDENTIALS_FILE="moved/credentials")
    assert_same_fit(glmfeed, args, "s3://b/data/")

    environment(AWS_ACCESS_KEY_ID=KEY_ID)
    assert "needs both" in glmfeed.refusal(*named(args, "s3://b/data/"))
    environment(AWS_SECRET_ACCESS_KEY="mistyped")
    error = glmfeed.refusal(*named(args, "s3://b/data/"))
    assert "check the keys" in error and "mistyped" not in error


def test_a_redirect_is_followed_without_the_keys(glmfeed, serve, environment):
    target, endpoint = serve(), serve()
    environment(**KEYS, AWS_SESSION_TOKEN="token")
    endpoint.fault = lambda request: redirect(f"{target.url}{request.path}?pass=a%2Fb")
    assert_same_fit(glmfeed, store(), "s3://b/data/")
    for request in target.requests:
        assert request.query == {"pass": "a/b"}
        assert not {"authorization", "x-amz-security-token"} & set(request.headers)


@pytest.mark.parametrize("write", [stored_data.npy, stored_data.zarr_2])
def test_the_target_of_a_redirect_is_kept(glmfeed, serve, write):
    target, origin = serve(), serve()
    origin.fault = lambda request: redirect(target.url + request.path)
    args, flags = store(write), ["--threads", 1, "--cache", 0]
    model = glmfeed.fit(*named(args, f"{origin.url}/b/data/"), *flags)
    assert bits(model) == bits(glmfeed.fit(*named(args, "served/b/data/"), *flags))
    found = [request.path for request in origin.requests if Path(f"served{request.path}").is_file()]
    assert set(Counter(found).values()) == {1}
    assert sum(request.path in found for request in target.requests) > 3 * len(found)


@pytest.mark.threads
@pytest.mark.parametrize(
    "lapsed",
    [s3_error(403, "AccessDenied"), Reply(404), Reply(200, b"<html>"), Reply(503), Reply(429)],
    ids=lambda reply: str(reply.status),
)
def test_a_kept_target_that_fails_is_asked_of_the_origin_again(glmfeed, serve, lapsed):
    target, origin = serve(), serve()
    links, uses = itertools.count(), Counter()

    def fault(request):
        uses[request.query["link"]] += 1
        return uses[request.query["link"]] > 3 and lapsed

    origin.fault = lambda request: redirect(f"{target.url}{request.path}?link={next(links)}")
    target.fault = fault
    assert_same_fit(glmfeed, store(stored_data.zarr_2), f"{origin.url}/b/data/", "--cache", 0)
    assert max(uses.values()) > 3


def test_what_cannot_be_read_is_named_without_secrets(glmfeed, server):
    store(stored_data.csv_folder)
    host = server.url.removeprefix("http://")
    page = Reply(200, b"<html>", {"Content-Type": "text/html"})
    faults = {"/index": page, "/loop": redirect("/loop?sig=hush"), "/file": redirect("file:///a")}
    server.fault = lambda request: faults.get(request.path)
    for name, words in {
        "s3://b/data/none.csv": "s3://b/data/none.csv: there is no such file",
        "s3://b/data/*.svm": "no file matches",
        "s3://none/data": "NoSuchBucket",
        f"s3://{KEY_ID}:hush/hush@b/data": "s3://b/data: a URL with a user or a password",
        f"http://me:hush@{host}/a.csv": f"{server.url}/a.csv: a URL with a user or a password",
        f"{server.url}/a.csv?sig=hush": f"{server.url}/a.csv: a URL with a query string",
        f"{server.url}/b/data/*/*.csv": "HTTP cannot list a folder",
        f"{server.url}/b/data": "HTTP cannot list a folder",
        f"{server.url}/index": "HTTP cannot list a folder",
        f"{server.url}/loop": "redirects more than",
        f"{server.url}/file": "not https",
        "gs://b/a.csv": "only s3://, https:// and http://",
    }.items():
        log = glmfeed.run("fit", name, "--target", "y", "-o", "model.json", code=2).stderr
        assert words in log and "hush" not in log


def test_a_listing_that_repeats_itself_is_an_error(glmfeed, server):
    store(stored_data.csv_folder)
    server.fault = lambda request: request.query.update({"continuation-token": ""})
    assert "does not end" in glmfeed.refusal("s3://b/data", "--target", "y", code=1)


def test_relative_names_lie_under_the_first_root_and_others_under_any(glmfeed, server):
    args = store()
    folder = os.path.abspath("served/b/data")
    feed = glmfeed.start_rooted_producer("s3://b/data/", f"{server.url}/b", folder)
    names = ["x.npy", "--labels", f"{server.url}/b/data/y.npy", "--weight", f"{folder}/w.npy"]
    model = glmfeed.fit(*names, "--batch-rows", 500, *feed)
    assert bits(model) == bits(glmfeed.fit(*named(args, "served/b/data/")))
    assert server.asked_for("x.npy") and server.asked_for("y.npy") and not server.asked_for("w.npy")


@pytest.mark.parametrize(
    "name",
    ["s3://b/data2/t.csv", "../t.csv", "{}/b/t.csv", "{}/b/data/%2e%2e/t.csv", "s3://b/d*/t.csv"],
)
def test_a_url_outside_the_roots_is_not_even_requested(glmfeed, server, name):
    feed = glmfeed.start_rooted_producer("s3://b/data", f"{server.url}/b/data")
    assert "outside the producer's roots" in glmfeed.refusal(
        name.format(server.url), "--target", "y", *feed
    )
    assert not server.requests


def test_each_redirect_must_stay_within_the_roots(glmfeed, serve):
    first, second, args = serve(), serve(), store(stored_data.csv)
    hops = {
        "/in/table.csv": redirect("../in/next"),
        "/in/next": redirect(f"{second.url}/b/data/table.csv?sig=hush"),
    }
    first.fault = lambda request: hops.get(request.path)
    error = glmfeed.refusal(*named(args), *glmfeed.start_rooted_producer(f"{first.url}/in"))
    assert "outside the producer's roots" in error and "hush" not in error
    assert not second.requests
    feed = glmfeed.start_rooted_producer(f"{first.url}/in", f"{second.url}/b/data")
    assert_same_fit(glmfeed, args, "", *feed)


def test_a_producer_that_stays_sees_new_objects_in_the_next_run(glmfeed, server):
    args, address = store(), free_address()
    producer = glmfeed.start("produce", "--connect", address, "--root", "s3://b/data", "--stay")
    for scale in (1, 2):
        np.save("served/b/data/x.npy", scale * stored_data.X)
        assert_same_fit(glmfeed, args, "", "--listen", address)
    producer.terminate()
    finish(producer)


@pytest.fixture(scope="module")
def real_s3(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.mark.cluster
@pytest.mark.parametrize("write", UNLISTED + LISTED)
def test_every_source_is_read_from_a_real_server(glmfeed, environment, real_s3, write):
    environment(**KEYS, AWS_ENDPOINT_URL=real_s3.url)
    args, folder = store(write), f"real/{write.__name__}"
    real_s3.upload("served/b/data", folder)
    assert_same_fit(glmfeed, args, f"s3://{folder}/", "--producers", 2)
    assert_same_fit(glmfeed, args, "", *glmfeed.start_rooted_producer(f"s3://{folder}"))


@pytest.mark.cluster
def test_a_real_server_lists_more_keys_than_a_page_holds(glmfeed, environment, real_s3):
    environment(**KEYS, AWS_ENDPOINT_URL=real_s3.url)
    store(lambda: [np.save(f"{i:04} +.npy", [[i]]) for i in range(1100)])
    real_s3.upload("served/b/data", "real/many")
    glmfeed.run("inspect", "s3://real/many", "-o", "out.npy")
    assert np.load("out.npy").ravel().tolist() == list(range(1100))


@pytest.mark.cluster
def test_a_real_server_denies_wrong_keys_and_none(glmfeed, environment, real_s3):
    environment(AWS_ENDPOINT_URL=real_s3.url)
    args = named(store(stored_data.zarr_2), "s3://real/private/")
    real_s3.upload("served/b/data", "real/private")
    assert "HTTP 403 AccessDenied" in glmfeed.refusal(*args)
    environment(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY="mistyped")
    assert "HTTP 403 SignatureDoesNotMatch" in glmfeed.refusal(*args)
