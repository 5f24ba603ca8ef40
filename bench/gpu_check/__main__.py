#!/usr/bin/env python3
"""The entry point, which a bundle holds as `gpu-check`, beside the programs that it checks."""

import sys
from pathlib import Path

from bench.gpu_check.plan import main

if __name__ == "__main__":
    sys.exit(main(bundle=Path(__file__).resolve().parent))
