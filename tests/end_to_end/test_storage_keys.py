"""Keys for S3 come from where AWS's tools find them, are renewed, and are never shown."""

import contextlib
import json
import os
import signal
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
from key_servers import HUSH, REGION, Cloud, role, sts_error
from object_servers import Reply, Server, closed_port, isolate, redirect, s3_error
from program import TIMEOUT_S, eventually, finish, is_running, read_until

READ = ["inspect", "s3://b/x.npy", "--batch-rows", 2**14, "-o", "out.npy"]  # Batches of 1 MiB.


class Setup:
    """Writes a user's settings, and reads the bucket with them."""

    def __init__(self, glmfeed, monkeypatch, host="127.0.0.1"):
        self.glmfeed, self.monkeypatch = glmfeed, monkeypatch
        self.cloud = Cloud(glmfeed.folder, host)
        glmfeed.cleanup.callback(self.cloud.close)
        isolate(monkeypatch, glmfeed.folder, self.cloud.store.url)
        self.set(AWS_REGION=REGION, GLMFEED_HTTP_ATTEMPTS=3)
        for folder in ("b", ".aws"):
            Path(folder).mkdir()
        np.save("b/x.npy", np.arange(80.0).reshape(-1, 8))
        replace_file("token", f"{HUSH}.1+/=")

    def set(self, **values):
        for name, value in values.items():
            self.monkeypatch.setenv(name, str(value))

    def config(self, text):
        with open(".aws/config", "a") as file:
            file.write(text if file.tell() else f"[default]\n{text}")

    def give(self, *sources):
        for source in sources:
            match source:
                case "variables":
                    self.set(**self.cloud.issue(source).variables())
                case "web":
                    self.set(AWS_WEB_IDENTITY_TOKEN_FILE="token", AWS_ROLE_ARN=role("pod"))
                case "credentials":
                    keys = self.cloud.issue(source)
                    replace_file(".aws/credentials", f"[default]\n{keys.entries()}")
                case "process":
                    self.config(f"credential_process = {self.cloud.process()}\n")
                case "config":
                    self.config(self.cloud.issue(source).entries())
                case "container":
                    self.set(
                        AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{self.cloud.agent.url}/v1/{HUSH}",
                        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="token",
                    )
                case lines:
                    self.config(lines + "\n")

    def read(self, *flags):
        log = self.glmfeed.run(*READ, *flags).stderr
        assert HUSH not in log
        assert np.array_equal(np.load("out.npy"), np.load("b/x.npy"))
        return log

    def failure(self, code):
        log = self.glmfeed.run(*READ, code=code).stderr
        assert HUSH not in log
        return log

    def in_mid_run(self, action):
        """Calls `action` once, when S3 has admitted several requests."""
        np.save("b/x.npy", np.arange(2.0**22).reshape(-1, 8))
        turn, waiting = threading.Lock(), [action]

        def fault():
            with turn:  # Other requests wait, or the run could end before the action does.
                if len(self.cloud.used) > 8 and waiting:
                    waiting.pop()()

        self.cloud.s3_fault = fault


def replace_file(path, text):
    Path("new").write_text(text)
    Path("new").replace(path)


@pytest.fixture
def setup(glmfeed, monkeypatch):
    return Setup(glmfeed, monkeypatch)


@pytest.fixture
def cloud(setup):
    return setup.cloud


def assumes(name, source):
    return f"role_arn = {role(name)}\nsource_profile = {source}"


ORDER = ["variables", "web", "credentials", "process", "config", "container"]
WEB_PROFILE = f"web_identity_token_file = token\nrole_arn = {role('own')}"
# The settings, and the keys that botocore 1.45 takes with them.
CHOICES = [
    *((ORDER[i:], source.replace("web", "web > pod")) for i, source in enumerate(ORDER)),
    ([WEB_PROFILE, "credentials"], "web > own"),
    ([WEB_PROFILE, "web"], "web > pod"),
    (["web", "credentials", assumes("a", "default")], "credentials > a"),
    (["variables", "credentials", assumes("a", "default")], "variables"),
    (
        [assumes("a", "m"), "[profile m]", assumes("b", "n"), "[profile n]", "process"],
        "process > b > a",
    ),
    (["web", assumes("a", "m"), "[profile m]", WEB_PROFILE], "web > own > a"),
    (["container", f"role_arn = {role('a')}", "credential_source = EcsContainer"], "container > a"),
]


@pytest.mark.parametrize(("sources", "origin"), CHOICES, ids=[origin for _, origin in CHOICES])
def test_keys_are_chosen_in_the_order_of_awss_tools(setup, cloud, sources, origin):
    setup.give(*sources)
    setup.read()
    assert {keys.origin for keys in cloud.used} == {origin}
    assert bool(cloud.agent.requests) == origin.startswith("container")


def test_a_role_is_assumed_with_the_profiles_options(setup, cloud):
    options = "external_id = a&b=c", "role_session_name = me@lab", "duration_seconds = 900"
    setup.give("credentials", assumes("a", "default"), *options)
    setup.read()
    assert cloud.forms == [
        {
            "Action": "AssumeRole",
            "Version": "2011-06-15",
            "RoleArn": role("a"),
            "RoleSessionName": "me@lab",
            "ExternalId": "a&b=c",
            "DurationSeconds": "900",
        }
    ]


def test_a_services_section_names_the_endpoints(glmfeed, setup, cloud, monkeypatch):
    closed = glmfeed.cleanup.enter_context(closed_port())
    services = [f"{name} =\n  endpoint_url = {cloud.store.url}/{name}" for name in ("s3", "sts")]
    setup.give("web", f"endpoint_url = {closed}", "services = lab", "[services lab]", *services)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    Path("s3").symlink_to(".")
    setup.read()
    assert {request.path for request in cloud.store.requests if request.body} == {"/sts"}
    assert all(request.path[:5] == "/s3/b" for request in cloud.store.requests if not request.body)


@pytest.mark.parametrize("source", ["web", "container"])
def test_the_store_and_the_issuer_may_be_on_ipv6(glmfeed, monkeypatch, source):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("loopback has no IPv6 address")
    setup = Setup(glmfeed, monkeypatch, "[::1]")
    setup.give(source)
    setup.read()
    assert setup.cloud.store.requests[-1].headers["host"].startswith("[::1]:")


@pytest.mark.threads
@pytest.mark.parametrize("source", ["web", "container"])
@pytest.mark.parametrize(
    "answer",
    [s3_error(400, "ExpiredToken"), s3_error(403, "InvalidAccessKeyId"), Reply(400), Reply(403)],
    ids=["ExpiredToken", "InvalidAccessKeyId", "bare 400", "bare 403"],
)
def test_threads_renew_refused_keys_once_with_the_rotated_token(setup, cloud, source, answer):
    setup.give(source)
    cloud.expired = answer
    setup.in_mid_run(lambda: (replace_file("token", f"{HUSH}.2\n"), cloud.expire_all()))
    setup.read("--threads", 8)
    assert cloud.tokens == [f"{HUSH}.1+/=", f"{HUSH}.2"]


@pytest.mark.parametrize("source", ["credentials", "process"])
def test_keys_that_a_file_or_a_process_gives_are_read_again(setup, cloud, source):
    setup.give(source)

    def rotate():
        cloud.expire_all()
        cloud.process() if source == "process" else setup.give(source)

    setup.in_mid_run(rotate)
    setup.read("--threads", 1)
    assert {keys.id for keys in cloud.used} == {"ASIA0", "ASIA1"}


def test_a_file_that_is_emptied_and_written_late_is_waited_for(glmfeed, setup, cloud):
    setup.give("credentials", "container")
    os.mkfifo("pipe")  # It shows when the file is being read, and then is empty.
    setup.in_mid_run(lambda: (os.replace("pipe", ".aws/credentials"), cloud.expire_all()))
    reader = glmfeed.start(*READ, "--threads", 1)
    eventually(Path(".aws/credentials").is_fifo)

    def writing_end():
        with contextlib.suppress(OSError):
            return os.open(".aws/credentials", os.O_WRONLY | os.O_NONBLOCK)

    with open(eventually(writing_end)):
        setup.give("credentials")
    finish(reader)
    assert [keys.origin for keys in cloud.issued.values()] == ["credentials"] * 2
    assert all("authorization" in request.headers for request in cloud.store.requests)


def pause_for_half_of_the_keys_life(cloud, seconds):
    """S3 would go on taking the first keys, so only their stated expiry can prompt a renewal."""
    cloud.life = 2 * seconds

    def fault():
        if len(cloud.used) > 1:
            return None
        cloud.life = 3600
        cloud.used[0].expiry += 3600
        return Reply(429, headers={"Retry-After": seconds})

    return fault


def test_keys_are_renewed_before_they_expire(setup, cloud):
    setup.give("web")
    cloud.s3_fault = pause_for_half_of_the_keys_life(cloud, 3)
    setup.read("--threads", 1)
    assert [keys.id for keys in cloud.used[:2]] == ["ASIA0", "ASIA1"]


def test_a_renewal_that_fails_is_a_warning_while_the_old_keys_hold(glmfeed, setup, cloud):
    setup.give("web")
    pause, has_warned = pause_for_half_of_the_keys_life(cloud, 4), threading.Event()
    cloud.s3_fault = lambda: pause() or not has_warned.wait(TIMEOUT_S)
    cloud.issuer_fault = lambda: len(cloud.forms) == 2 and sts_error(403, "AccessDenied")
    reader = glmfeed.start(*READ, "--threads", 1)
    read_until(reader, "HTTP 403 AccessDenied; going on with the old ones")
    has_warned.set()
    finish(reader)
    assert cloud.used[1].id == "ASIA0"


@pytest.mark.parametrize("source", ["variables", "web"])
def test_keys_that_cannot_be_renewed_fail_the_run_and_not_its_input(setup, cloud, source):
    setup.give(source)
    setup.set(GLMFEED_HTTP_ATTEMPTS=2)

    def end_access():
        cloud.issuer_fault = lambda: sts_error(403, "AccessDenied")
        cloud.expire_all()

    setup.in_mid_run(end_access)
    cause = f"no new keys from the role {role('pod')}" if source == "web" else "have expired"
    assert cause in setup.failure(code=1)


def test_keys_that_never_worked_are_not_waited_for(setup, cloud):
    setup.give("credentials")
    cloud.expire_all()
    assert ".aws/credentials have expired (HTTP 400 ExpiredToken)" in setup.failure(code=1)
    assert len(cloud.store.requests) == 4, "the trainer gives a lease that fails four times"


def test_a_bare_denial_renews_the_keys_only_once(setup, cloud):
    setup.give("container")
    cloud.s3_fault = lambda: Reply(403)
    assert "access is denied (HTTP 403); check the keys from AWS_CONTAINER" in setup.failure(code=2)
    assert len(cloud.issued) == 2


def test_an_issuer_that_fails_or_throttles_is_asked_again(setup, cloud):
    setup.give("web")
    troubles = [Reply(503), sts_error(400, "IDPCommunicationError")]
    troubles += [sts_error(400, "Throttling"), Reply(429)] * 2
    cloud.issuer_fault = lambda: troubles and troubles.pop()
    setup.read()
    assert len(cloud.forms) == 7


@pytest.mark.parametrize("source", ["web", "container"])
def test_an_issuers_refusal_is_named_and_its_redirect_is_not_followed(
    glmfeed, setup, cloud, source
):
    other = Server(".")
    glmfeed.cleanup.callback(other.close)
    setup.give(source)
    for reply, words in [
        (sts_error(403, "AccessDenied"), "HTTP 403 AccessDenied"),
        (redirect(f"{other.url}/{HUSH}"), "HTTP 302"),
        (Reply(200, f"<p>{HUSH}".encode()), "as STS does" if source == "web" else "not one JSON"),
    ]:
        cloud.issuer_fault = lambda reply=reply: reply
        log = setup.failure(code=2)
        assert "s3://b/x.npy: no keys from " in log and words in log
    assert not other.requests
    assert all(request.body for request in cloud.store.requests), "S3 is not asked without keys"


def test_a_containers_token_is_one_line_and_goes_past_any_proxy(glmfeed, setup, cloud, monkeypatch):
    setup.give("container")
    setup.set(AWS_CONTAINER_AUTHORIZATION_TOKEN=f"Basic {HUSH}\n")
    setup.read()
    monkeypatch.delenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
    proxy = Server(".")
    glmfeed.cleanup.callback(proxy.close)
    proxy.fault = lambda request: s3_error(403, "AccessDenied")
    setup.set(http_proxy=proxy.url)
    setup.failure(code=2)
    assert cloud.tokens == [f"{HUSH}.1+/=", f"Basic {HUSH}"]
    assert proxy.requests and not proxy.asked_for(HUSH)
    setup.set(AWS_CONTAINER_AUTHORIZATION_TOKEN=f"{HUSH}\r\nOther: header")
    assert "AWS_CONTAINER_AUTHORIZATION_TOKEN must be one line" in setup.failure(code=2)


def test_a_process_gets_its_words_without_a_shell_and_may_leave_an_agent(setup, cloud):
    script = Path("my tool")
    # The agent holds the standard output until the pipe's reader has gone.
    agent = 'python3 -c "import select; p = select.poll(); p.register(1, 0); p.poll()" &'
    script.write_text(f"#!/bin/sh\nprintf '%s|' \"$@\" >>words\n{agent}\n{cloud.process()}\n")
    script.chmod(0o755)
    setup.give("credential_process = \"./my tool\" 'a b' $HOME;x *\n  --next=line")
    setup.read("--threads", 8)
    assert Path("words").read_text() == "a b|$HOME;x|*|--next=line|"


def printing(**fields):
    keys = {"Version": 1, "AccessKeyId": "A", "SecretAccessKey": HUSH} | fields
    return f"echo '{json.dumps(keys)}'"


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        (f"sh -c 'echo {HUSH}; echo {HUSH} >&2; exit 3'", 1, "sh exited with code 3"),
        (f"~/tool {HUSH}", 2, "~/tool cannot be run: No such file or directory; no shell"),
        (f"WORD={HUSH} tool", 2, "WORD... cannot be run"),
        (f"'tool --word {HUSH}'", 2, "tool... cannot be run"),
        (f"tool '{HUSH}", 2, "open quote"),
        (f"echo {HUSH}", 2, "not one JSON object"),
        (f"yes {HUSH}", 2, "yes printed over 1 MiB"),
        (printing(Version=2), 2, '"Version": 1'),
        (printing(AccessKeyId=None), 2, "access key ID is missing"),
        (printing(Expiration=HUSH), 2, "Expiration is no time"),
    ],
)
def test_a_process_that_fails_is_named_without_its_words(setup, cloud, command, code, words):
    setup.give(f"credential_process = {command}", "config", "container")
    assert words in setup.failure(code)
    assert not cloud.store.requests


@pytest.mark.parametrize("ending", ["time", "Ctrl-C"])
def test_a_process_that_hangs_is_killed_with_its_children(glmfeed, setup, ending):
    setup.give("credential_process = sh -c 'sleep 600 & echo $! >>children; wait'")
    setup.set(GLMFEED_CREDENTIAL_PROCESS_TIMEOUT=1 if ending == "time" else 600)
    children = Path("children")
    if ending == "time":
        assert "sh did not end in 1 s" in setup.failure(code=1)
    else:
        reader = glmfeed.start(*READ)
        eventually(lambda: children.exists() and children.read_text())
        reader.send_signal(signal.SIGINT)
        finish(reader, -signal.SIGINT)
    eventually(lambda: not any(map(is_running, children.read_text().split())))


@pytest.mark.parametrize(
    "lines",
    [
        "sso_session = lab\nsso_account_id = 123456789012\nsso_role_name = reader",
        "login_session = arn:aws:iam::123456789012:user/me",
        assumes("a", "default") + "\nmfa_serial = arn:aws:iam::123456789012:mfa/me",
    ],
    ids=["sso", "login", "mfa"],
)
def test_a_profile_that_needs_awss_tools_says_how_to_call_them(setup, cloud, lines):
    setup.give(lines, "config", "container")
    advice = "credential_process = aws configure export-credentials --profile default"
    assert advice in setup.failure(code=2)
    assert not cloud.store.requests and not cloud.agent.requests
    setup.give("process")
    setup.read()
    assert {keys.origin for keys in cloud.used} == {"process"}


def test_a_public_bucket_can_be_read_without_the_configured_keys(setup, cloud):
    setup.give("sso_role_name = reader", "variables")
    setup.set(AWS_NO_SIGN_REQUEST="YES")
    cloud.store.fault = lambda request: "authorization" in request.headers and Reply(403)
    setup.read()
