"""Stands in for the scheduler, the kubelet and cluster DNS, so that pods run as processes.

Each pod gets a host of its own. Its container is the first process of a read-only root, with the
pod's user, command line, environment and mounts. Resource limits are not enforced.
"""

import base64
import os
import re
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from program import PROGRAM, ROOT, children

# What the Dockerfile puts into the image, with this machine's libraries.
IMAGE = [
    *("--ro-bind", "/usr", "/usr", "--tmpfs", "/usr/local", "--dir", "/usr/local/bin"),
    *("--ro-bind", PROGRAM, "/usr/local/bin/glmfeed", "--ro-bind", ROOT / "data", "/data"),
    *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
    *("--dir", "/work", "--chdir", "/work", "--setenv", "PATH", "/usr/local/bin:/usr/bin"),
]
SANDBOX = [
    *("--proc", "/proc", "--dev", "/dev"),
    *("--dir", "/etc", "--ro-bind", "/etc/hosts", "/etc/hosts"),
    *("--unshare-pid", "--as-pid-1", "--unshare-uts", "--die-with-parent"),
]


def expand(text, environment):
    """Replaces $(NAME) and $$ as the kubelet does, but fails on an unknown name."""
    return re.sub(r"\$\$|\$\((.*?)\)", lambda m: environment[m[1]] if m[1] else "$", text)


def selects(selector, labels):
    return selector.items() <= labels.items()


class Pod:
    def __init__(self, node, manifest):
        self.node = node
        self.metadata, self.spec = manifest["metadata"], manifest["spec"]
        (self.container,) = self.spec["containers"]
        self.name, self.labels = self.metadata["name"], self.metadata["labels"]
        self.hostname = self.spec.get("hostname", self.name)
        self.security = self.spec["securityContext"]
        self.ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        self.folder = node.folder / self.metadata["uid"]
        self.folder.mkdir()
        self.host = node.network.add_host()
        self.is_ready = False
        self.kill_time = None
        with (self.folder / "log").open("w") as log:
            self.process = self.host.start(*self.command(), stdout=log, stderr=log)

    def command(self):
        environment = self.environment()
        sandbox = ["bwrap", "--clearenv", *IMAGE, *SANDBOX, "--hostname", self.hostname]
        for name, value in environment.items():
            sandbox += ["--setenv", name, value]
        for mount in self.container["volumeMounts"]:
            bind = "--ro-bind" if mount.get("readOnly") else "--bind"
            sandbox += [bind, self.volume(mount["name"]), mount["mountPath"]]
        user = "--reuid={runAsUser} --regid={runAsGroup} --groups={fsGroup}".format(**self.security)
        drop = ["setpriv", *user.split(), "--no-new-privs", "--pdeathsig=KILL"]
        words = self.container["command"] + self.container.get("args", [])
        return [*sandbox, "--remount-ro", "/", *drop, *(expand(w, environment) for w in words)]

    def environment(self):
        values = {}
        for source in self.container.get("envFrom", []):
            values |= self.node.secret(source["secretRef"]["name"])
        for variable in self.container.get("env", []):
            match variable.get("valueFrom"):
                case None:
                    value = expand(variable["value"], values)
                case {"resourceFieldRef": {"resource": "limits.cpu"}}:
                    value = self.container["resources"]["limits"]["cpu"]
                case {"fieldRef": {"fieldPath": path}}:
                    section, key = re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path).groups()
                    value = self.metadata[section][key]
                case other:
                    raise NotImplementedError(other)
            values[variable["name"]] = value
        return values

    def volume(self, name):
        volume = next(volume for volume in self.spec["volumes"] if volume["name"] == name)
        if "secret" in volume:
            return self.secret_volume(self.folder / name, volume["secret"])
        folder = self.node.claim(volume["persistentVolumeClaim"]["claimName"])
        os.chown(folder, 0, self.security["fsGroup"])
        folder.chmod(0o2770)
        return folder

    def secret_volume(self, folder, source):
        """Root owns the files, and their names are links, as in a cluster."""
        texts = self.node.secret(source["secretName"])
        (folder / "..data").mkdir(parents=True)
        for item in source["items"]:
            file = folder / "..data" / item["path"]
            file.write_text(texts[item["key"]])
            os.chown(file, 0, self.security["fsGroup"])
            file.chmod(source["defaultMode"])
            (folder / item["path"]).symlink_to(file.relative_to(folder))
        return folder

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, port, path):
        return self.node.host.get(self.host.address, self.ports.get(port, port), path)

    def passes(self, probe):
        target = self.container[probe]["httpGet"]
        return self.get(target["port"], target["path"]) is not None

    def metric(self, name):
        """The value, or 0 while the pod has none."""
        found = re.search(rf"^{name} (\S+)$", self.get("metrics", "/metrics") or "", re.MULTILINE)
        return float(found[1]) if found else 0

    def peer_ports(self, peer):
        """The ports of another pod to which this one has a connection."""
        table = Path(f"/proc/{self.process.pid}/net/tcp").read_text()
        address = socket.inet_aton(peer.host.address)[::-1].hex().upper()
        return {int(port, 16) for port in re.findall(rf" {address}:(\w+) 01 ", table)}

    def signal(self, number):
        with suppress(FileNotFoundError, ProcessLookupError):
            for pid in children(self.process):
                os.kill(pid, number)

    def stop(self):
        if self.kill_time is None:
            self.kill_time = time.monotonic() + self.spec["terminationGracePeriodSeconds"]
            self.signal(signal.SIGTERM)
        elif time.monotonic() > self.kill_time:
            self.signal(signal.SIGKILL)

    def report(self, phase, state):
        ready = [{"type": "Ready", "status": str(self.is_ready)}]
        container = {"name": self.container["name"], "ready": self.is_ready, "state": state}
        status = {"phase": phase, "conditions": ready, "containerStatuses": [container]}
        self.node.namespace.request("PATCH", f"pods/{self.name}/status", {"status": status})

    def sync(self, manifest):
        is_deleted = "deletionTimestamp" in manifest["metadata"]
        code = self.process.poll()
        if code is None and is_deleted:
            self.stop()
        elif code is None and not self.is_ready and self.passes("readinessProbe"):
            self.is_ready = True
            self.report("Running", {"running": {}})
        elif code is not None and manifest["status"]["phase"] in ("Pending", "Running"):
            assert is_deleted or self.spec["restartPolicy"] == "Never", f"{self.name} crashed"
            self.is_ready = False
            self.report("Failed" if code else "Succeeded", {"terminated": {"exitCode": code}})
        elif code is not None and is_deleted:
            self.node.namespace.request("DELETE", f"pods/{self.name}?gracePeriodSeconds=0")


class Node:
    """Runs the pods of one namespace. It starts and stops them only during `until`."""

    def __init__(self, namespace, network, folder):
        self.namespace = namespace
        self.network = network
        self.folder = folder
        self.host = network.add_host()
        self.started = {}

    def claim(self, name):
        assert self.namespace.get(f"persistentvolumeclaims/{name}"), f"there is no claim {name}"
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def secret(self, name):
        data = self.namespace.get(f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def pods(self, role):
        """The role's pods that were ever started, the oldest first."""
        selector = {"app.kubernetes.io/component": role}
        return [pod for pod in self.started.values() if selects(selector, pod.labels)]

    def ready(self, role):
        return [pod for pod in self.pods(role) if pod.is_ready]

    def names(self):
        """A headless Service also has a name for each pod that gives it as its subdomain."""
        for service in self.namespace.get("services")["items"]:
            name, spec = service["metadata"]["name"], service["spec"]
            for pod in self.started.values() if "selector" in spec else ():
                if not (pod.is_ready and selects(spec["selector"], pod.labels)):
                    continue
                # No proxy is in between, so the Service must not change a port's number.
                assert all(port["port"] == pod.ports[port["targetPort"]] for port in spec["ports"])
                yield name, pod.host
                if spec["clusterIP"] == "None" and pod.spec.get("subdomain") == name:
                    yield f"{pod.hostname}.{name}", pod.host

    def admits(self, direction, own, peer, port):
        """Whether the NetworkPolicies let a pod have TCP with another, each given by its labels."""
        found = self.namespace.get("networkpolicies", api="apis/networking.k8s.io/v1")["items"]
        policies = [
            spec
            for spec in (policy["spec"] for policy in found)
            if direction in spec["policyTypes"] and selects(spec["podSelector"]["matchLabels"], own)
        ]

        def matches(rule):
            peers = rule.get("from") or rule.get("to")
            selectors = [p["podSelector"]["matchLabels"] for p in peers or () if "podSelector" in p]
            has_peer = not peers or any(selects(selector, peer) for selector in selectors)
            ports = rule.get("ports")
            return has_peer and (not ports or {"port": port, "protocol": "TCP"} in ports)

        rules = [rule for policy in policies for rule in policy.get(direction.lower(), [])]
        return not policies or any(map(matches, rules))

    def sync(self):
        for manifest in self.namespace.pods():
            name, uid = manifest["metadata"]["name"], manifest["metadata"]["uid"]
            if uid in self.started:
                self.started[uid].sync(manifest)
            elif "deletionTimestamp" not in manifest["metadata"]:
                binding = {"metadata": {"name": name}, "target": {"name": "node"}}
                if self.namespace.request("POST", f"pods/{name}/binding", binding):
                    self.started[uid] = Pod(self, manifest)
        self.network.set_names(dict(self.names()))

    def until(self, condition):
        return self.namespace.plane.until(lambda: self.sync() or condition())
