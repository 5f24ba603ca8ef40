"""Fixtures for the tests that read from a web server or from S3."""

import pytest
from object_servers import Server, closed_port, isolate


@pytest.fixture
def environment(glmfeed, monkeypatch, tmp_path):
    """Sets environment variables. No AWS setting is inherited, and the endpoint is on loopback."""

    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, str(value))

    isolate(monkeypatch, tmp_path, glmfeed.cleanup.enter_context(closed_port()))
    set_variables(GLMFEED_HTTP_ATTEMPTS=3)
    return set_variables


@pytest.fixture
def serve(glmfeed, environment, tmp_path):
    """Starts a server, which becomes the endpoint of S3."""

    def start(certificate=None, folder="served"):
        server = Server(tmp_path / folder, certificate)
        glmfeed.cleanup.callback(server.close)
        environment(AWS_ENDPOINT_URL=server.url)
        return server

    return start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def buckets(serve):
    """A server that has each folder of the current one as a bucket."""
    return serve(folder=".")
