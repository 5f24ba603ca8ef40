#include "trainer/feed/stats.hpp"

#include <cmath>

#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {

void FeedStats::add(const wire::Answer& answer, ProducerStats& producer, int64_t message_bytes,
                    bool is_sealed) {
  const auto count = [&](int64_t size, bool is_shared, int64_t chunks) {
    ++batches;
    bytes += size;
    is_shared ? shared_bytes += size : socket_bytes += message_bytes;
    if (is_sealed && !is_shared) sealed_bytes += message_bytes;
    decoded_chunks += chunks;
    ++producer.batches;
    producer.bytes += size;
    producer.busy += answer.busy.value_or(answer.seconds);
  };
  if (const auto* batch = std::get_if<data::Batch>(&answer.result)) {
    count(batch->bytes(), batch->is_shared, batch->decoded_chunks);
  }
  if (const auto* totals = std::get_if<wire::Totals>(&answer.result)) {
    // Each column of the query also has a loss and a largest predictor change, of 8 bytes each.
    const int64_t size = wire::size_of(totals->frames) + 2 * std::ssize(totals->losses) * 8;
    count(size, false, totals->decoded_chunks);
    ++sums.answers;
    sums.cache_hits += totals->was_cached ? 1 : 0;
    sums.bytes += size;
    sums.row_bytes += totals->row_bytes;
    sums.saved_bytes += totals->saved_bytes;
  }
}

void FeedStats::count_only(int64_t used_batches, int64_t used_bytes) {
  const double share = bytes > 0 ? static_cast<double>(used_bytes) / static_cast<double>(bytes) : 1;
  const auto scale = [&](int64_t& count) {
    count = std::llround(share * static_cast<double>(count));
  };
  scale(shared_bytes);
  scale(socket_bytes);
  scale(sealed_bytes);
  for (ProducerStats& producer : producers) {
    scale(producer.batches);
    scale(producer.bytes);
    producer.busy *= share;
  }
  batches = used_batches;
  bytes = used_bytes;
}

}  // namespace glmfeed::trainer
