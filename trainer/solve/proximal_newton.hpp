// The step of a descent with a lasso or group lasso.
#pragma once

#include "trainer/solve/curvature.hpp"

namespace glmfeed::trainer {

// The step s from w that minimizes gradient·s + s'(model)s / 2 + lasso(w + s). The gradient and the
// model are those of the objective's smooth part.
Vector proximal_newton_step(const Problem& problem, const Penalty& penalty, Quadratic model,
                            const Vector& coefficients, const Vector& gradient);

}  // namespace glmfeed::trainer
