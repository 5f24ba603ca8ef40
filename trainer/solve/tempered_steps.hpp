// Shortens long Newton steps under a log link, where the curvature grows along them.
#pragma once

#include "design/design.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

// Where Newton's step for a level alone is s, its optimum lies at log(1 + s). So each level's step
// from its term's mean step is replaced by that. Returns false, and changes nothing, if all are
// short.
bool temper_level_steps(const design::Design& design, const Vector& curvatures, Vector& step);

// A step that raises a predictor by m descends safely for log(1 + m) / m of its length. Here m is
// taken from a burst of a few spikes at the top of the filter that rises most.
void temper_history_step(const design::Term& history, Vector& step);

}  // namespace glmfeed::trainer
