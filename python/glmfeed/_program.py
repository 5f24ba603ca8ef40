"""The glmfeed program that comes with the package."""

import os
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin" / "glmfeed"


def main() -> None:
    """Becomes the program, with this process's arguments."""
    os.execv(PROGRAM, ["glmfeed", *sys.argv[1:]])
