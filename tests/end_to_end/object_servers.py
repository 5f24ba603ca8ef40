"""Object storage on loopback: a small server that misbehaves on request, and SeaweedFS."""

import hashlib
import hmac
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, quote_plus, unquote

from program import eventually, free_port

KEY_ID, SECRET = "tester", "never/shown+secret"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


def authorization(method, path, query, headers, region, keys=(KEY_ID, SECRET), service="s3"):
    """AWS's Signature Version 4 of a decoded path and query, and of all the headers given."""
    names = ";".join(sorted(headers))
    request = [
        method,
        quote(path),
        "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items())),
        "".join(f"{name}:{value}\n" for name, value in sorted(headers.items())),
        names,
        headers["x-amz-content-sha256"],
    ]
    scope = f"{headers['x-amz-date'][:8]}/{region}/{service}/aws4_request"
    hashed = hashlib.sha256("\n".join(request).encode()).hexdigest()
    key = f"AWS4{keys[1]}".encode()
    for part in [
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{hashed}",
    ]:
        key = hmac.digest(key, part.encode(), "sha256")
    credential = f"Credential={keys[0]}/{scope}"
    return f"AWS4-HMAC-SHA256 {credential}, SignedHeaders={names}, Signature={key.hex()}"


@dataclass
class Request:
    path: str
    query: dict
    headers: dict
    port: int
    body: bytes = b""

    def is_signed_for(self, region, keys=(KEY_ID, SECRET), service="s3"):
        claim = self.headers.get("authorization", "")
        if not (names := re.search("SignedHeaders=([^,]+)", claim)):
            return False
        needed = {"host", *names[1].split(";"), *(n for n in self.headers if n[:6] == "x-amz-")}
        signed = {name: self.headers[name] for name in needed}
        if signed.get("x-amz-content-sha256") != hashlib.sha256(self.body).hexdigest():
            return False
        method = "POST" if self.body else "GET"
        return claim == authorization(method, self.path, self.query, signed, region, keys, service)


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # The connection closes after this much of the body.
    stalls: bool = False  # The connection closes only when the client has given up.


def s3_error(status, code, more="", **headers):
    return Reply(status, f"<Error><Code>{code}</Code>{more}</Error>".encode(), headers)


def redirect(location):
    return Reply(302, headers={"Location": location})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        query = dict(parse_qsl(query, keep_blank_values=True))
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(unquote(path), query, headers, self.client_address[1], body)
        self.server.requests.append(request)
        reply = self.server.fault(request) or self.server.answer(request)
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body[: reply.cut_at])
        if reply.stalls:
            self.rfile.read()
        self.close_connection = reply.cut_at is not None

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Serves a folder to web clients, and each folder in it as an S3 bucket."""

    request_queue_size = 64
    keys_per_page = 3

    def __init__(self, folder, certificate=None, host="127.0.0.1"):
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        super().__init__((host.strip("[]"), 0), Handler)
        self.folder, self.requests = Path(folder), []
        self.fault = lambda request: None  # May answer in place of the server.
        self.url = f"{'https' if certificate else 'http'}://{host}:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up when they have heard enough."""

    def asked_for(self, ending):
        return [request for request in self.requests if request.path.endswith(ending)]

    def answer(self, request):
        path = self.folder / request.path.lstrip("/")
        if "list-type" in request.query:
            return self.listing(path, request.query)
        if not path.is_file():
            return s3_error(404, "NoSuchKey")
        content = path.read_bytes()
        headers = {"ETag": f'"{hashlib.md5(content).hexdigest()}"'}
        if request.headers.get("if-match", headers["ETag"]) != headers["ETag"]:
            return s3_error(412, "PreconditionFailed")
        if "range" not in request.headers:
            return Reply(200, content, headers)
        first, last = map(int, re.findall(r"\d+", request.headers["range"]))
        if not (part := content[first : last + 1]):
            return s3_error(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
        return Reply(206, part, headers)

    def listing(self, bucket, query):
        if not bucket.is_dir():
            return s3_error(404, "NoSuchBucket")
        members = (bucket / query["prefix"].rpartition("/")[0]).glob("*")
        keys = sorted(f"{path.relative_to(bucket)}{'/' * path.is_dir()}" for path in members)
        after = query.get("continuation-token", "").removeprefix("+/= ")
        keys = [key for key in keys if key.startswith(query["prefix"]) and key > after]
        page = keys[: min(self.keys_per_page, int(query["max-keys"]))]
        xml = f"<EncodingType>url</EncodingType><IsTruncated>{page != keys}</IsTruncated>"
        if page != keys:
            xml += f"<NextContinuationToken>+/= {page[-1]}</NextContinuationToken>"
        for key in page:
            outer, inner = ("CommonPrefixes", "Prefix") if key[-1] == "/" else ("Contents", "Key")
            xml += f"<{outer}><{inner}>{quote_plus(key, '/')}</{inner}></{outer}>"
        return Reply(200, f"<ListBucketResult>{xml}</ListBucketResult>".encode())


def make_certificate(folder):
    """A certificate for loopback that is its own authority, and its key."""
    files = str(folder / "certificate.pem"), str(folder / "key.pem")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [*request.split(), *names.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files


class Seaweed:
    def __init__(self, port):
        self.host = f"127.0.0.1:{port}"
        self.url = f"http://{self.host}"

    def put(self, path, content=b""):
        """Whether the bucket or object was made."""
        headers = {
            "host": self.host,
            "x-amz-content-sha256": hashlib.sha256(content).hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        headers["authorization"] = authorization("PUT", path, {}, headers, "us-east-1")
        connection = HTTPConnection(self.host, timeout=60)
        try:
            connection.request("PUT", quote(path), content, headers)
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def upload(self, folder, prefix):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                assert self.put(f"/{prefix}/{path.relative_to(folder)}", path.read_bytes())


@contextmanager
def seaweed(folder):
    """A real S3 server that wants keys, with a bucket named `real`."""
    assert shutil.which("weed"), "SeaweedFS's weed is not on PATH; run ./dev test cluster"
    identity = {"name": "tester", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    flags = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -dir=. -s3 -s3.config=s3.json"
    flags += " -s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
    flags += " -master.volumeSizeLimitMB=64 -volume.max=32 -master.peers=none"
    for part, port in ports.items():
        flags += f" -{part}.port={port} -{part}.port.grpc={port + 1}"
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            ["weed", "server", *flags.split()],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)},
            stdout=log,
            stderr=log,
        )
    server = Seaweed(ports["s3"])

    def has_made(path):
        assert process.poll() is None, (folder / "log").read_text()[-2000:]
        return server.put(path)

    try:
        eventually(lambda: has_made("/real"))
        eventually(lambda: has_made("/real/ready"))
        yield server
    finally:
        process.kill()
        process.wait()


def isolate(monkeypatch, home, endpoint):
    """Clears the inherited settings, so that no request goes to AWS or takes a developer's keys."""
    for name in list(os.environ):
        is_setting = name.startswith(("AWS_", "GLMFEED_HTTP_", "GLMFEED_CREDENTIAL_"))
        if is_setting or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)


@contextmanager
def closed_port():
    """The URL of a port that is ours, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"
