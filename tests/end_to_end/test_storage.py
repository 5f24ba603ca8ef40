"""Data on S3 and on web servers gives the model that local files give, or a clear error."""

import os
from pathlib import Path

import numpy as np
import pytest
import stored_data
from object_servers import KEY_ID, KEYS, Reply, make_certificate, redirect
from program import finish, free_address
from served_data import assert_same_fit, is_later_range, store
from stored_data import LISTED, UNLISTED, named

pytestmark = pytest.mark.filterwarnings("ignore")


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


@pytest.mark.parametrize(("status", "code"), [(403, 2), (503, 1)])
def test_a_chunk_that_fails_while_rows_are_read_is_not_called_damaged(
    glmfeed, server, status, code
):
    store(stored_data.zarr_2)
    server.fault = lambda request: "range" not in request.headers and Reply(status)
    feed = glmfeed.start_rooted_producer("s3://b/data")
    error = glmfeed.refusal("x.zarr", "--labels", "y.npy", *feed, code=code)
    assert "s3://b/data/x.zarr/" in error and f"HTTP {status}" in error and "damaged" not in error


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


def test_a_producer_that_stays_sees_new_objects_in_the_next_run(glmfeed, server):
    args, address = store(), free_address()
    producer = glmfeed.start("produce", "--connect", address, "--root", "s3://b/data", "--stay")
    for scale in (1, 2):
        np.save("served/b/data/x.npy", scale * stored_data.X)
        assert_same_fit(glmfeed, args, "", "--listen", address)
    producer.terminate()
    finish(producer)
