// The threads that a solver may use between passes, and the signal that ends their work early.
#pragma once

#include <stop_token>

#include "base/error.hpp"
#include "base/parallel.hpp"

namespace glmfeed::trainer {

struct SolverThreads {
  // Long work calls it every few hundredths of a second.
  void throw_if_stopped() const {
    if (stop.stop_requested()) throw run_error("the solver was stopped");
  }
  void for_each(size_t items, const std::function<void(size_t)>& call) const {
    for_each_index(items, count, [&](size_t i) {
      throw_if_stopped();
      call(i);
    });
  }

  int64_t count = 1;  // It changes no result.
  std::stop_token stop;
};

}  // namespace glmfeed::trainer
