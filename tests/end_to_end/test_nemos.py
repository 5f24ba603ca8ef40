"""Real nemos and pynapple build the same design, and open what `export` writes."""

import numpy as np
import pytest
from recording import Recording, save_intervals

pytestmark = pytest.mark.peers


@pytest.mark.parametrize(
    ("flags", "regularizer"),
    [
        ([], "UnRegularized"),
        (["--alpha", 1e-4], "Ridge"),
        (["--alpha", 1e-4, "--l1-ratio", 1, "--link", "softplus"], "Lasso"),
        (["--alpha", 1e-4, "--l1-ratio", 0.5, "--mask", "mask.npy"], "ElasticNet"),
        (["--alpha", 1e-4, "--group-lasso"], "GroupLasso"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nemos_predicts_and_scores_alike(glmfeed, flags, regularizer):
    import jax
    import nemos
    import pynapple

    jax.config.update("jax_enable_x64", True)
    recording, intervals = Recording.simulate(), [(0, 12.0007), (13, 30)]
    np.save("mask.npy", np.triu(np.ones((3, 3))))
    data = [recording.save(), *save_intervals(intervals)]
    model = glmfeed.fit(*data, "--spikes", "--bin", "2ms", "--history", "20ms", *flags)
    glmfeed.run("predict", "model.json", *data, "-o", "rates.npy")
    glmfeed.run("export", "model.json", "-o", "model.npz")

    trains = {u: pynapple.Ts(np.sort(recording.times[recording.units == u])) for u in (3, 11, 20)}
    counts = pynapple.TsGroup(trains).count(0.002, pynapple.IntervalSet(np.array(intervals)))
    x = np.asarray(nemos.basis.RaisedCosineLogConv(5, 10).compute_features(counts))
    rows = np.isfinite(x).all(1)
    loaded = nemos.load_model("model.npz")
    assert type(loaded.regularizer).__name__ == regularizer
    np.testing.assert_allclose(loaded.predict(x[rows]), np.load("rates.npy"), rtol=1e-9)
    for name, kind in (("mcfadden", "pseudo-r2-McFadden"), ("cohen", "pseudo-r2-Cohen")):
        y = np.asarray(counts, float)[rows]
        scores = loaded.score(x[rows], y, kind, lambda values: values.mean(0))
        assert model["pseudo_r2"][name] == pytest.approx(np.asarray(scores), abs=1e-6)
