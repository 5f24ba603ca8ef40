"""Fits SGDClassifier in a process of its own, and prints its seconds and coefficients."""

import json
import sys
import time

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier


def main() -> None:
    x_path, signs_path, settings = sys.argv[1:]
    x, signs = sparse.load_npz(x_path), np.load(signs_path)
    model = SGDClassifier("log_loss", **json.loads(settings))
    start = time.perf_counter()
    model.fit(x, signs)
    print(json.dumps({"seconds": time.perf_counter() - start, "coef": model.coef_[0].tolist()}))


if __name__ == "__main__":
    main()
