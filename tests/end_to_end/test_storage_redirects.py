"""A redirect is followed without the keys, and its target is kept while it works."""

import itertools
from collections import Counter
from pathlib import Path

import pytest
import stored_data
from models import bits
from object_servers import KEYS, Reply, redirect, s3_error
from served_data import assert_same_fit, store
from stored_data import named

pytestmark = pytest.mark.filterwarnings("ignore")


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
