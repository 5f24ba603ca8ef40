"""Steps a nemos model on a design that producers convolve: python nemos_updates.py SPIKES.csv"""

import sys

import glmfeed
import nemos


def train(spikes: str) -> float:
    batches = glmfeed.stream(
        spikes,
        spikes=True,
        bin="2ms",
        history="20ms",
        basis="raised-cosine-log:4",
        batch_rows=2000,
        shuffle=True,
        drop_last=True,
        epochs=20,
        producers=2,
    )
    model = nemos.glm.PopulationGLM(
        solver_name="GradientDescent", solver_kwargs={"stepsize": 5.0, "acceleration": False}
    )
    first = next(batches)
    params = model.initialize_params(first["x"], first["y"])
    if hasattr(model, "initialize_optimizer_and_state"):
        state = model.initialize_optimizer_and_state(params, first["x"], first["y"])
    else:  # Python 3.11 gets nemos 0.2.8.
        state = model.initialize_solver_and_state(first["x"], first["y"], params)
    for batch in batches:
        params, state = model.update(params, state, batch["x"], batch["y"])
    return float(model.score(first["x"], first["y"], score_type="pseudo-r2-McFadden"))


if __name__ == "__main__":
    print(train(*sys.argv[1:]))
