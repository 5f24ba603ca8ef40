// Turns the rows that travelled into a tile's dense features and entries.
//
// A thread block takes a few rows. First a thread for each row finds its facts, and then the
// threads share out the rows' values, and last their pairs.
#include "trainer/backend/cuda/row_facts.cuh"
#include "trainer/backend/cuda/term_values.cuh"

namespace glmfeed::trainer::cuda {
namespace {

constexpr int row_lanes = 8;  // So many threads share the entries of a CSR row, or a row's pairs.

template <class T>
class RowExpander {
 public:
  __device__ RowExpander(const ExpandWork& work, int64_t first_row, int rows)
      : work_(work), how_(work.expansion), first_row_(first_row), rows_(rows) {}

  __device__ void write_values() const {
    const Labelling& labels = work_.labelling;
    const int lanes = least(warp_threads, how_.plain);
    for_each(lanes, [&](int64_t row, int lane) { write_numbers(row, lane, lanes); });
    for_each(how_.job_count, [&](int64_t row, int j) { run_job(row, how_.jobs[j]); });
    for_each(how_.history.is_traced ? 0 : how_.history.functions,
             [&](int64_t row, int k) { write_history(row, k); });
    for_each(labels.fold_count, [&](int64_t row, int fold) {
      table(row)[labels.weight_place + 1 + fold] = facts(row).fold == fold ? 1 : 0;
    });
    if (how_.layout != data::Layout::csr) return;
    for_each(how_.dense - 1, [&](int64_t row, int j) { write_dense_of_sparse(row, j); });
    for_each(row_lanes, [&](int64_t row, int lane) {
      for (int32_t i = lane; i < facts(row).entries; i += row_lanes) write_sparse_entry(row, i);
    });
  }

  __device__ void write_pairs() const {
    for_each(work_.pairing.table_count, [&](int64_t row, int t) { write_level_pair(row, t); });
    for_each(work_.pairing.members > 0 ? row_lanes : 0,
             [&](int64_t row, int lane) { write_member_pairs(row, lane); });
  }

 private:
  // Calls `visit(row, i)` for each of `count` items of each row, on some thread.
  template <class Visit>
  __device__ void for_each(int count, const Visit& visit) const {
    for (int i = thread_in_block(); i < rows_ * count; i += block_threads)
      visit(first_row_ + i / count, i % count);
  }

  [[nodiscard]] __device__ const RowFacts& facts(int64_t row) const {
    return work_.tile.facts[row];
  }
  [[nodiscard]] __device__ T* table(int64_t row) const { return table_row<T>(work_.tile, row); }
  [[nodiscard]] __device__ const Matrix& numbers(int64_t row) const {
    const Piece& piece = *facts(row).piece;
    return how_.layout == data::Layout::events ? piece.covariates : piece.x;
  }
  __device__ void put_dense(int64_t row, int32_t place, double value) const {
    table(row)[place] = static_cast<T>(value - how_.centre[place]);
  }
  __device__ void put_entry(int32_t place, uint32_t key, int64_t row, double value) const {
    work_.entries.keys[place] = key;
    work_.entries.numbers[place] = place;
    work_.entries.rows[place] = static_cast<int32_t>(row);
    work_.entries.values[place] = value;
  }

  __device__ void write_numbers(int64_t row, int lane, int lanes) const {
    constexpr int together = 4;
    const Matrix own = numbers(row);
    const int64_t start = facts(row).row * own.row_stride;
    with_items(own.items, [&](const auto& item_at) {
      for (int first = lane; first < how_.plain; first += together * lanes) {
        double values[together];
#pragma unroll
        for (int n = 0, j = first; n < together; ++n, j += lanes)
          values[n] = j < own.columns ? item_at(start + j * own.column_stride) : 0;
#pragma unroll
        for (int n = 0, j = first; n < together && j < how_.plain; ++n, j += lanes)
          put_dense(row, how_.dense - how_.plain + j, values[n]);
      }
    });
  }

  __device__ void run_job(int64_t row, const TermJob& job) const {
    const RowFacts& own = facts(row);
    const DeviceTerm& term = how_.terms[job.term];
    const int32_t level = level_of(term, *own.piece, numbers(row), own.row, work_.faults);
    const std::array values = job_values(term, job, numbers(row), own.row);
#pragma unroll
    for (int j = 0; j < max_job_values; ++j) {
      if (j >= job.count) break;
      const double value = level < 0 ? NAN : values[j];
      if (job.first_slot >= 0) {
        const uint32_t slot = job.first_slot + level * term.width + job.first + j;
        put_entry(own.first_entry + job.place + j, level < 0 ? how_.slots : slot, row, value);
      } else {
        put_dense(row, job.place + j, level == job.level || value != value ? value : 0);
      }
    }
  }

  // Function k of every source, from the events before the row in their order.
  __device__ void write_history(int64_t row, int k) const {
    const RowFacts& own = facts(row);
    const Matrix& events = own.piece->x;
    const History& history = how_.history;
    T* const features = table(row) + 1 + k;
    for (int64_t source = 0; source < history.sources; ++source)
      features[source * history.functions] = 0;
    for (int64_t e = own.first_value; e < events.count && events.offsets[e] < own.row; ++e) {
      const int64_t lag = own.row - 1 - events.offsets[e];
      const int64_t source = events.indices[e];
      if (source >= history.sources) continue;
      features[source * history.functions] += static_cast<T>(
          item_as<int32_t>(events.items, e) * history.basis[lag * history.functions + k]);
    }
  }

  __device__ void write_dense_of_sparse(int64_t row, int j) const {
    const RowFacts& own = facts(row);
    const Matrix& x = own.piece->x;
    const int32_t column = how_.dense_sparse_columns[j];
    const int64_t end = x.offsets[own.row + 1];
    const int64_t k =
        bisect(own.first_value, end, [&](int64_t i) { return x.indices[i] < column; });
    put_dense(row, 1 + j, k < end && x.indices[k] == column ? item(x.items, k) : 0);
  }

  // The void key if the column has no entries.
  [[nodiscard]] __device__ uint32_t slot_of_sparse(uint32_t column) const {
    if (how_.used != nullptr) {
      if (column / 32 >= how_.used_words) return how_.slots;
      const design::UsedColumns::Word word = how_.used[column / 32];
      const uint32_t bit = 1U << (column % 32);
      if ((word.bits & bit) == 0) return how_.slots;
      column = word.before + __popc(word.bits & (bit - 1));
    }
    const bool is_void =
        column >= how_.slots || (how_.is_dense != nullptr && how_.is_dense[column] != 0);
    return is_void ? how_.slots : column;
  }

  __device__ void write_sparse_entry(int64_t row, int32_t i) const {
    const RowFacts& own = facts(row);
    const Matrix& x = own.piece->x;
    const uint32_t slot = slot_of_sparse(x.indices[own.first_value + i]);
    put_entry(own.first_entry + i, slot, row,
              slot == how_.slots ? 0 : item(x.items, own.first_value + i));
  }

  // Entry k of a row is then its level of category k.
  __device__ void write_level_pair(int64_t row, int t) const {
    const DeviceCrossTable& cross = work_.pairing.tables[t];
    const Section& section = work_.sections[of_level_pairs];
    const uint32_t* slots = work_.entries.keys + facts(row).first_entry;
    uint32_t key = section.void_key;
    if (slots[cross.major] != how_.slots && slots[cross.minor] != how_.slots) {
      const int64_t* starts = cross.starts + (slots[cross.major] - cross.major_slot);
      const auto minor = static_cast<int32_t>(slots[cross.minor] - cross.minor_slot);
      const int64_t pair =
          bisect(starts[0], starts[1], [&](int64_t i) { return cross.partners[i] < minor; });
      if (pair < starts[1] && cross.partners[pair] == minor) {
        key = section.first_key + cross.first_pair + static_cast<uint32_t>(pair);
      } else {
        work_.faults[bad_pair] = 1;
      }
    }
    put_entry(section.first + static_cast<int32_t>(row) * work_.pairing.table_count + t, key, row,
              1);
  }

  // A lane takes every eighth of the row's members, each with all those before it.
  __device__ void write_member_pairs(int64_t row, int lane) const {
    const RowFacts& own = facts(row);
    const Section& section = work_.sections[of_member_pairs];
    const int32_t members = work_.pairing.members;
    const double* values = work_.entries.values + own.first_entry;
    const auto member_at = [&](int32_t i) {
      return work_.pairing.member_of[work_.entries.keys[own.first_entry + i]];
    };
    const int32_t first = section.first + own.first_pair;
    int32_t found = 0;
    for (int32_t i = 0; i < own.entries; ++i) {
      const int32_t later = member_at(i);
      if (later < 0 || found++ % row_lanes != lane) continue;
      for (int32_t j = 0, place = first + pairs_among(found - 1, members); j < i; ++j) {
        const int32_t earlier = member_at(j);
        if (earlier < 0) continue;
        put_entry(place++, section.first_key + later * members + earlier, row,
                  values[i] * values[j]);
      }
    }
    const int32_t room = pairs_among(own.entries, members);
    for (int32_t k = pairs_among(found, members) + lane; k < room; k += row_lanes)
      put_entry(first + k, section.void_key, row, 0);
  }

  const ExpandWork& work_;
  const Expansion& how_;
  int64_t first_row_;
  int rows_;
};

// A range has a trace for each event that is in the history of any of its rows.
__device__ void write_trace(const ExpandWork& work, int64_t number) {
  const History& history = work.expansion.history;
  const Range* const ranges = work.ranges.ranges;
  const Range* const range = ranges + bisect(0, work.ranges.count, [&](int64_t i) {
                               return ranges[i + 1].entry_position <= number;
                             });
  const Matrix& events = range->piece->x;
  const int64_t e =
      first_event_from(events, range->first_row - history.lags) + number - range->entry_position;
  const int64_t start = events.offsets[e] + 1 - range->first_row + range->row_position;
  const int64_t first = start < range->row_position ? range->row_position : start;
  const int64_t end = least(start + history.lags, range[1].row_position);
  const bool is_known = events.indices[e] < history.sources;
  const Trace& trace = work.entries.traces[number] = {
      is_known ? events.indices[e] : 0, static_cast<int32_t>(first),
      static_cast<int32_t>(end - first), static_cast<int32_t>(first - start),
      is_known ? item_as<int32_t>(events.items, e) : 0};
  work.entries.keys[number] = trace.source;
  work.entries.numbers[number] = static_cast<uint32_t>(number);
}

template <class T>
__global__ void __launch_bounds__(block_threads, 2)
    expand(const __grid_constant__ ExpandWork work, int block_rows) {
  const int64_t first_row = static_cast<int64_t>(blockIdx.x) * block_rows;
  const auto rows = static_cast<int>(least<int64_t>(block_rows, work.tile.rows - first_row));
  if (thread_in_block() < rows) {
    const int64_t row = first_row + thread_in_block();
    const RowFacts& facts = work.tile.facts[row] = facts_of(work, row);
    T* const own = table_row<T>(work.tile, row);
    own[0] = 1;
    if (work.labelling.weight_place >= 0)
      own[work.labelling.weight_place] = static_cast<T>(facts.weight);
  }
  __syncthreads();
  const RowExpander<T> expander(work, first_row, rows);
  expander.write_values();
  __syncthreads();
  expander.write_pairs();
  for (int64_t i = own_item(); i < work.expansion.history.trace_count; i += all_threads())
    write_trace(work, i);
}

}  // namespace

void expand_rows(const Stream& stream, const ExpandWork& work) {
  // Enough values for a block to outweigh finding the facts, and enough blocks for wide rows.
  constexpr int block_values = 16384;
  const Expansion& how = work.expansion;
  const bool has_dense_history = how.history.sources > 0 && !how.history.is_traced;
  const int64_t entries = work.sections[of_slots].count / work.tile.rows;
  const int64_t values = how.dense + work.labelling.fold_count + entries;
  // Only a few threads share a row's history or its CSR values.
  const int least_rows = has_dense_history || entries > how.dense ? block_threads / row_lanes : 1;
  const auto block_rows =
      static_cast<int>(std::clamp<int64_t>(block_values / values, least_rows, block_threads));
  launch(stream, "expand rows", work.tile.is_float32 ? expand<float> : expand<double>,
         runs_of(work.tile.rows, block_rows), work, block_rows);
}

}  // namespace glmfeed::trainer::cuda
