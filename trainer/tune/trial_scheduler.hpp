// Decides which trials run side by side on the driver, and when they are scored and pruned.
#pragma once

#include "trainer/fit/problem_builder.hpp"
#include "trainer/tune/tune.hpp"

namespace glmfeed::trainer {

// Gives the candidates on a path their alphas, and runs those that `search` lacks, from the largest
// alpha down and as memory allows. A fit never starts from one that saw its held-out rows.
void run_trials(std::vector<Candidate> group, ProblemBuilder& builder, const TuneOptions& options,
                Search& search, const std::function<void()>& save);

}  // namespace glmfeed::trainer
