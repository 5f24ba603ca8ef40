"""A real Kubernetes API server with its controllers, on the loopback of a host of its own."""

import json
import ssl
import subprocess
from contextlib import closing, suppress
from http.client import HTTPSConnection

from program import TIMEOUT_S, while_serving

PORT = 6443
SERVICE_RANGES = {4: "10.0.0.0/24", 6: "fd00:10::/112"}  # For the IP versions that its host has.
CONTROLLERS = "deployment,horizontalpodautoscaling,job,replicaset,serviceaccount,statefulset"


class ControlPlane:
    def __init__(self, host, folder):
        self.host = host
        self.folder = folder
        self.servers = {}
        self.make_credentials()
        self.start("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync")
        self.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            f"--advertise-address={host.address}",
            f"--secure-port={PORT}",
            "--service-cluster-ip-range=" + ",".join(map(SERVICE_RANGES.get, host.addresses)),
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--client-ca-file={self.certificate}",
            "--service-account-issuer=glmfeed-tests",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
        )
        self.until(self.is_ready)
        self.start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={CONTROLLERS}",
            "--horizontal-pod-autoscaler-sync-period=1s",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def make_credentials(self):
        """One self-signed certificate is the authority, the server's and the administrator's."""
        self.certificate, self.key = self.folder / "certificate.pem", self.folder / "key.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=tests"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-out", self.certificate, "-keyout", self.key]
        subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self.tls.load_cert_chain(self.certificate, self.key)

        cluster = {
            "server": f"https://127.0.0.1:{PORT}",
            "certificate-authority": self.certificate.name,
        }
        user = {"client-certificate": self.certificate.name, "client-key": self.key.name}
        config = {
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": "tests", "user": user}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "tests"}}],
            "current-context": "tests",
        }
        self.kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))

    def start(self, program, *flags):
        with (self.folder / f"{program}.log").open("w") as log:
            self.servers[program] = self.host.start(program, *flags, stdout=log, stderr=log)

    def until(self, condition):
        return while_serving(self.servers, self.folder, condition)

    def is_ready(self):
        with suppress(ConnectionError):
            return self.exchange("GET", "/readyz")[0] == 200

    def exchange(self, method, path, body=None):
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        connection = HTTPSConnection("127.0.0.1", PORT, context=self.tls, timeout=TIMEOUT_S)
        with self.host.entered(), closing(connection):
            headers = {"Content-Type": f"application/{kind}"}
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def request(self, method, path, body=None):
        """The answer, or None if the object is gone or going."""
        status, answer = self.exchange(method, path, body)
        assert status < 300 or status in (404, 409), answer
        return json.loads(answer) if status < 300 else None

    def kubectl(self, *args, code=0):
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]
        command = self.host.command("kubectl", *own, "--warnings-as-errors", *args)
        done = subprocess.run(command, text=True, capture_output=True, timeout=TIMEOUT_S)
        assert done.returncode == code, done.stderr
        return done


class Namespace:
    """A Kubernetes namespace that enforces the "restricted" Pod Security Standard."""

    def __init__(self, plane, name):
        self.plane = plane
        self.name = name
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        plane.until(lambda: self.get("serviceaccounts/default"))

    def kubectl(self, *args, code=0):
        return self.plane.kubectl(f"--namespace={self.name}", *args, code=code)

    def request(self, method, path, body=None, api="api/v1"):
        return self.plane.request(method, f"/{api}/namespaces/{self.name}/{path}", body)

    def get(self, path, api="api/v1"):
        return self.request("GET", path, api=api)

    def pods(self, role=None):
        selector = f"?labelSelector=app.kubernetes.io/component={role}" if role else ""
        return self.get(f"pods{selector}")["items"]

    def job_status(self, name="glmfeed-trainer"):
        return self.get(f"jobs/{name}", api="apis/batch/v1")["status"]

    def job_outcome(self, name="glmfeed-trainer"):
        """The reason why a Job has ended, or None while it has not."""
        conditions = self.job_status(name).get("conditions", [])
        return next((c["reason"] for c in conditions if c["type"] in ("Complete", "Failed")), None)
