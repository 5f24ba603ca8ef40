"""A producer requests only the URLs that lie under its roots."""

import os

import pytest
import stored_data
from models import bits
from object_servers import redirect
from served_data import assert_same_fit, store
from stored_data import named

pytestmark = pytest.mark.filterwarnings("ignore")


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
