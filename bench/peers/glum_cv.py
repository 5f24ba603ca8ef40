"""Cross-validates with glum in a process of its own, and prints its seconds and fold scores."""

import json
import sys
import time

import numpy as np
from glum import GeneralizedLinearRegressorCV
from sklearn.model_selection import KFold


def main() -> None:
    x_path, y_path, family, alphas, folds, tolerance = sys.argv[1:]
    start = time.perf_counter()
    x, y = np.load(x_path), np.load(y_path)
    model = GeneralizedLinearRegressorCV(
        family=family,
        alphas=np.array(json.loads(alphas)),
        l1_ratio=0,
        cv=KFold(int(folds)),
        gradient_tol=float(tolerance),
        copy_X=False,
    ).fit(x, y)
    scores = np.squeeze(model.deviance_path_).T.tolist()
    print(json.dumps({"seconds": time.perf_counter() - start, "scores": scores}))


if __name__ == "__main__":
    main()
