"""Which of the project's files make up the CUDA back end, and their hash. No compiler is needed."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


def included_by(source: Path, root: Path) -> set[Path]:
    """Includes under every `#if` count, since nvcc and the host's compiler take different ones."""
    names = INCLUDE.findall(source.read_text(encoding="utf-8", errors="replace"))
    places = (folder / name for name in names for folder in (source.parent, root))
    return {place.resolve() for place in places if place.is_file()}


def with_includes(sources: Iterable[Path], root: Path) -> set[Path]:
    found = set(sources)
    unread = list(found)
    while unread:
        new = included_by(unread.pop(), root) - found
        found |= new
        unread += new
    return found


def cuda_sources(root: Path) -> list[str]:
    """The back end's folder, the `.cpp` beside each header it includes, and all they include."""
    root = root.resolve()
    own = {path for path in (root / "trainer/backend/cuda").rglob("[!.]*") if path.is_file()}
    beside = {header.with_suffix(".cpp") for path in own for header in included_by(path, root)}
    compiled = with_includes(own | set(filter(Path.is_file, beside)), root)
    return sorted(str(path.relative_to(root)) for path in compiled | {root / "cmake/Cuda.cmake"})


def cuda_sources_hash(root: Path) -> str:
    listing = "".join(
        f"{hashlib.sha256((root / name).read_bytes()).hexdigest()}  {name}\n"
        for name in cuda_sources(root)
    )
    return hashlib.sha256(listing.encode()).hexdigest()
