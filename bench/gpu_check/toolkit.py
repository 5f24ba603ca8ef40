"""Finds NVIDIA's libraries and tools, in CUDA toolkits and in pip packages."""

import os
import shutil
import sys
from pathlib import Path

LIBRARIES = ("libcublas", "libcusparse", "libnvJitLink")


def toolkits() -> list[Path]:
    roots = [Path(home)] if (home := os.environ.get("CUDA_HOME")) else []
    if nvcc := shutil.which("nvcc"):
        roots.append(Path(nvcc).resolve().parent.parent)
    return roots + sorted(Path("/usr/local").glob("cuda*"))


def count_libraries(folder: Path) -> int:
    return sum(any(folder.glob(f"{name}.so.*")) for name in LIBRARIES)


def library_folders() -> list[Path]:
    """Folders with the most of the libraries come first, so that their versions match."""
    candidates: list[Path] = []
    for root in toolkits():
        candidates += [root / "lib64", root / "lib", *sorted(root.glob("targets/*/lib"))]
    for entry in sys.path:
        candidates += sorted(Path(entry).glob("nvidia/*/lib"))
    distinct = dict.fromkeys(folder.resolve() for folder in candidates)
    # A toolkit's stubs are for linking, and fail every call.
    found = [folder for folder in distinct if folder.name != "stubs" and count_libraries(folder)]
    return sorted(found, key=count_libraries, reverse=True)


def find_tool(name: str) -> str | None:
    folders = [*os.get_exec_path(), *(str(root / "bin") for root in toolkits())]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return found and os.path.abspath(found)


def program_environment(bundle: Path, nvidia_folders: list[Path]) -> dict[str, str]:
    """The caller's own library path precedes the folders that were found, so it can choose."""
    folders = [bundle / "lib", os.environ.get("LD_LIBRARY_PATH"), *nvidia_folders]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(map(str, filter(None, folders)))}
