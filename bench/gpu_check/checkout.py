"""What ./dev asks about a checkout and its record. Usage: hash | status | keep RECORD."""

import sys
from pathlib import Path

from bench.gpu_check.record import PASSED, UNKNOWN_CARD, is_real_card, parse
from bench.gpu_check.sources import cuda_sources_hash

ROOT = Path(__file__).resolve().parents[2]
KEPT_RECORD = "bench/gpu-record.txt"


def shortcomings(record: dict[str, str]) -> list[str]:
    if not is_real_card(record.get("card", UNKNOWN_CARD)):
        return [f"{KEPT_RECORD} is not of a real card"]
    found = [
        f"the verdict on {name} is {record.get(name, 'missing')}"
        for name in ("correctness", "sanitizers")
        if record.get(name) != PASSED
    ]
    if record.get("sources") != cuda_sources_hash(ROOT):
        found.append(f"its sources have changed since {KEPT_RECORD} was written")
    return found


def status() -> int:
    path = ROOT / KEPT_RECORD
    record = parse(path.read_text(encoding="utf-8")) if path.exists() else None
    lacking = ["it has not run on hardware"] if record is None else shortcomings(record)
    if record is None or lacking:
        reasons = "; ".join(lacking)
        print(f"gpu: the CUDA back end is unchecked: {reasons}; run ./dev gpu-check on a GPU")
        return 1
    print(f"gpu: the CUDA back end passed on {record['card']}")
    return 0


def keep(path: Path) -> None:
    """A run on the stand-in or without a card must not replace the record of a real one."""
    text = path.read_text(encoding="utf-8")
    if is_real_card(parse(text)["card"]):
        (ROOT / KEPT_RECORD).write_text(text, encoding="utf-8")
        print(f"dev: the record is copied to {KEPT_RECORD}; commit it", file=sys.stderr)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["hash"]:
            print(cuda_sources_hash(ROOT))
        case ["status"]:
            sys.exit(status())
        case ["keep", record_path]:
            keep(Path(record_path))
        case _:
            sys.exit(__doc__)
