// Chooses how many batches are in flight.
#pragma once

#include "trainer/feed/ledger.hpp"

namespace glmfeed::trainer {

// `asked` is the `prefetch` option, or 0. `group` is how many consecutive batches go to one
// producer.
Prefetch choose_prefetch(int64_t asked, int64_t batch_bytes, int64_t group, int64_t usable_bytes);

}  // namespace glmfeed::trainer
