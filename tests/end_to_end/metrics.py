"""Reads what --metrics serves."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException

from program import TIMEOUT_S


def get(port, path):
    """The status and the body, or no status while nothing listens."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_S)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (ConnectionError, HTTPException):
            return None, ""


def reading(port, name):
    """A metric's value, or NaN while it is not served."""
    lines = get(port, "/metrics")[1].splitlines()
    values = dict(line.split() for line in lines if not line.startswith("#"))
    return float(values.get(f"glmfeed_{name}", "nan"))
