"""The trainer's peak memory with many producers and no cache, as the data grows."""

import subprocess
import time
from pathlib import Path

from bench.common import FOLDER, command, print_table

PRODUCERS = 32


def peak_mib(rows: int) -> float:
    """The trainer's own high-water mark, which leaves its producers out."""
    data = f"synthetic:rows={rows},cols=200"
    feed = ["--producers", PRODUCERS, "--transport", "tcp", "--cache", 0, "--prefetch", 4]
    model = ["--family", "binomial", "--device", "cpu", "--quiet", "-o", FOLDER / "model.json"]
    peak = 0.0
    with subprocess.Popen(command("fit", data, *feed, "--batch-bytes", "8MiB", *model)) as trainer:
        while trainer.poll() is None:
            for line in Path(f"/proc/{trainer.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peak = int(line.split()[1]) / 1024
            time.sleep(0.005)
    if trainer.returncode != 0:
        raise RuntimeError(f"the fit of {data} exited with code {trainer.returncode}")
    return peak


def race() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    rows = [
        [f"{count:,}", f"{count * 804 / 1e9:.1f}", f"{peak_mib(count):.0f}"]
        for count in (10**6, 10**7)
    ]
    print_table(
        f"Trainer memory with {PRODUCERS} producers", ["Rows", "Data, GB", "Peak MiB"], rows
    )
