"""A copy of the files that `./dev gpu-status` reads, and what it says of them."""

import shutil
import subprocess
import sys

from program import ROOT


def copy_checkout(folder):
    for name in ("bench", "cmake", "scripts", "trainer", "wire"):
        ignored = shutil.ignore_patterns("gpu-record.txt", "__pycache__")
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    shutil.copy(ROOT / "dev", folder)
    return folder


def sources_hash(checkout):
    command = [sys.executable, "-m", "bench.gpu_check.checkout", "hash"]
    return subprocess.check_output(command, cwd=checkout, text=True).strip()


def status(checkout):
    done = subprocess.run([checkout / "dev", "gpu-status"], capture_output=True, text=True)
    return done.returncode, done.stdout
