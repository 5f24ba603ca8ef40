"""The trainer's peak memory with many producers and no cache, as the data grows."""

from bench.common import FOLDER, command, peak_memory_mib, print_table

PRODUCERS = 32


def peak_mib(rows: int) -> float:
    data = f"synthetic:rows={rows},cols=200"
    feed = ["--producers", PRODUCERS, "--transport", "tcp", "--cache", 0, "--prefetch", 4]
    model = ["--family", "binomial", "--device", "cpu", "--quiet", "-o", FOLDER / "model.json"]
    return peak_memory_mib(command("fit", data, *feed, "--batch-bytes", "8MiB", *model))


def race() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    rows = [
        [f"{count:,}", f"{count * 804 / 1e9:.1f}", f"{peak_mib(count):.0f}"]
        for count in (10**6, 10**7)
    ]
    print_table(
        f"Trainer memory with {PRODUCERS} producers", ["Rows", "Data, GB", "Peak MiB"], rows
    )
