"""A real Slurm cluster, whose controller and nodes are hosts on a private network.

Its programs are Debian's, unpacked by ./dev test cluster. Its settings, key and state are in one
folder, and nothing of the machine's own is used.
"""

import os
import re
import secrets
import signal
import subprocess
import sysconfig
from pathlib import Path

from program import ROOT, TIMEOUT_S, while_serving

TREE = Path(os.environ.get("SLURM_TREE", ROOT / "build/slurm"))
LIBRARIES = TREE / "usr/lib" / sysconfig.get_config_var("MULTIARCH") / "slurm-wlm"
UNFINISHED = {"PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "REQUEUED", "NODE_FAIL"}

# The credentials' short life is also the pause before a requeued job may start again.
SETTINGS = """
ClusterName=tests
SlurmctldHost=controller
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
PluginDir={libraries}
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    """`folder` must be open to all users, as munge demands of its socket's."""

    def __init__(self, network, folder, count):
        self.folder = folder
        self.controller = network.add_host()
        self.nodes = {f"node{number}": network.add_host() for number in range(count)}
        self.daemons = {}
        self.environment = {
            "PATH": f"{TREE}/usr/bin:/usr/bin:/usr/sbin",
            "LD_LIBRARY_PATH": str(LIBRARIES),
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        # As in a cloud, no node's name in Slurm resolves. The last node has only a number.
        hosts = {f"host-{name}": host for name, host in self.nodes.items()}
        network.set_names({"controller": self.controller} | hosts)
        addresses = [*list(hosts)[:-1], list(hosts.values())[-1].address]
        lines = [SETTINGS.format(folder=folder, libraries=LIBRARIES)]
        lines += [
            f"NodeName={name} NodeHostname=host-{name} NodeAddr={address} CPUs=8"
            for name, address in zip(self.nodes, addresses, strict=True)
        ]
        if network.versions == (6,):
            lines.append("CommunicationParameters=EnableIPv6,DisableIPv4")
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        # No job uses cgroups, and the plugin of version 1 is the one that then leaves them alone.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")

        self.start_munge()
        self.start("controller", self.controller, "slurmctld-wlm", "-D")
        for name in self.nodes:
            self.start_node(name)
        self.await_idle_nodes()

    def start(self, hostname, host, program, *flags):
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', hostname]
        with (self.folder / f"{hostname}.log").open("a") as log:
            self.daemons[hostname] = host.start(
                *named,
                TREE / "usr/sbin" / program,
                *flags,
                stdout=log,
                stderr=log,
                env=self.environment,
                cwd=self.folder,
            )

    def start_munge(self):
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(secrets.token_bytes(128))
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        socket = self.folder / "munge.socket"
        self.start("munge", self.controller, "munged", "--foreground", f"--socket={socket}", *files)
        self.until(socket.exists)

    def start_node(self, name):
        (self.folder / name).mkdir()
        stepd = TREE / "usr/sbin/slurmstepd-wlm"
        self.start(f"host-{name}", self.nodes[name], "slurmd-wlm", "-D", "-N", name, "-d", stepd)

    def await_idle_nodes(self):
        idle = ["idle"] * len(self.nodes)
        self.until(lambda: self.run("sinfo", "--Node", "--noheader", "--format=%T").split() == idle)

    def crash_node(self, name):
        """Ends all that runs there, and has the controller know it without its long timeout."""
        del self.daemons[f"host-{name}"]
        self.nodes[name].signal_all(signal.SIGKILL)
        self.run("scontrol", "update", f"NodeName={name}", "State=DOWN", "Reason=crashed")

    def until(self, condition):
        return while_serving(self.daemons, self.folder, condition)

    def run(self, *args, **variables):
        """Runs one of Slurm's commands on the controller's host, and returns what it prints."""
        done = subprocess.run(
            self.controller.command(*args),
            env=self.environment | {name: str(value) for name, value in variables.items()},
            text=True,
            capture_output=True,
            timeout=TIMEOUT_S,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def records(self, job):
        """What the controller knows of a job, or of each task of an array."""
        lines = self.run("scontrol", "--oneliner", "show", "job", job).splitlines()
        return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]

    def finish(self, job, code=0):
        """Waits for a job or a whole array to end with that exit code, and returns the logs."""
        self.until(lambda: not UNFINISHED & {record["JobState"] for record in self.records(job)})
        records = self.records(job)
        log = "".join(Path(record["StdOut"]).read_text() for record in records)
        assert {record["ExitCode"] for record in records} == {f"{code}:0"}, log
        return log
