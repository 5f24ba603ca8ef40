"""Puts a data set where the fixture `server` serves it, and compares fits of it."""

import contextlib
import os

import stored_data
from models import bits
from stored_data import named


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
