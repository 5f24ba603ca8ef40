#include "trainer/backend/cpu/hogwild.hpp"

#include "base/parallel.hpp"
#include "trainer/query/sparse_centre.hpp"

namespace glmfeed::trainer::cpu {
namespace {

constexpr int64_t rows_at_once = 256;

float to_float32(double value) { return static_cast<float>(std::min(value, 1e38)); }

// The gains are those of a step that takes the ridge at its end, which no step can overshoot.
void load(const Query& query, SharedCoefficients shared) {
  const HogwildRequest& hogwild = *query.minibatch.hogwild;
  const double ridge =
      hogwild.ridge * hogwild.schedule.at(static_cast<double>(hogwild.rows_before));
  // A ridge guarantees so much curvature that steps much above 1 / (ridge t) only add noise.
  const double age = hogwild.longest_move ? static_cast<double>(hogwild.rows_before) / 1.5 : 0;
  for (size_t c = 0; c < query.columns.size(); ++c) {
    const std::vector<double>& coefficients = query.columns[c].coefficients;
    const SharedCoefficients column = shared.subspan(c * coefficients.size());
    for (size_t j = 0; j < coefficients.size(); ++j) {
      const double square = (*query.minibatch.units)[j] * (*query.minibatch.units)[j];
      const double share = (*hogwild.shares)[j];
      const double rarity = j > 0 && share > 0 ? 1 / share : 0;
      const double gain =
          square / (1 + hogwild.steps[c] * ridge * square * (rarity + (j > 0 ? age : 0)));
      column[j].value.store(coefficients[j], std::memory_order_relaxed);
      column[j].gain = j > 0 || hogwild.intercept ? to_float32(gain) : 0;
      column[j].penalty = to_float32(gain * rarity);
    }
  }
}

}  // namespace

void Hogwild::begin(const Query& query) {
  // The threads' top-k memories are scaled by the units, so they stay valid while those do.
  const bool goes_on = query_.minibatch.hogwild && query_.columns.size() == query.columns.size() &&
                       query_.minibatch.units == query.minibatch.units;
  if (!goes_on) {
    hogwild_threads_.clear();
    for (int64_t i = 0; i < threads_; ++i) hogwild_threads_.emplace_back(kernels_, query, i);
    row_shuffle_.reset();
    coefficients_ = std::vector<SharedCoefficient>((query.features() + 1) * query.columns.size());
  }
  load(query, coefficients_);
  query_ = query;
  sums_ = Sums::for_query(query);
}

void Hogwild::prepare(const std::shared_ptr<const data::RowShuffle>& row_shuffle) {
  row_shuffle_ = row_shuffle;
  blocks_.assign(row_shuffle->blocks().size(), {});
  const SparseCentre centre(query_.centre);
  for_each_index(blocks_.size(), threads_, [&](size_t i) {
    const design::BlockView view(row_shuffle->schema(), *row_shuffle->blocks()[i], query_.design);
    blocks_[i] = {view.x->layout == data::Layout::csr ? centre.subtract_from(*view.x) : *view.x,
                  view.y->float64_values(), view.y->columns, view.row_weights(),
                  view.row_offsets()};
  });
}

// Draws the first row of each of these grains, then the second, and so on. Neighbours are quick to
// read together, but may be alike.
void Hogwild::draw(int64_t begin, int64_t end, std::vector<HogwildRow>& rows) const {
  rows.clear();
  for (int64_t position = begin; position < end; ++position) {
    const auto [block, row] = row_shuffle_->at(position);
    rows.push_back({&blocks_[block], row});
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const HogwildRow after{rows[i].block, rows[i].row + 1};
    if (after.row % row_shuffle_->grain() > 0 && after.row < after.block->x.rows)
      rows.push_back(after);
  }
}

void Hogwild::step_through(const data::Minibatch& rows) {
  if (rows.row_shuffle != row_shuffle_) prepare(rows.row_shuffle);
  const int64_t begin = row_shuffle_->start_of(rows.part);
  const int64_t end = row_shuffle_->start_of(rows.part + 1);
  std::atomic<int64_t> next = begin;
  // An idle thread would hold back the steps in its top-k memory.
  const bool adapts = query_.minibatch.hogwild->may_rest_threads && !query_.minibatch.sparsity;
  std::vector<Sums> done(adapts ? thread_tuner_.threads() : threads_);
  const Seconds start = now();
  for_each_index(done.size(), done.size(), [&](size_t i) {
    Sums own;
    const int64_t run = std::max<int64_t>(1, rows_at_once / row_shuffle_->grain());
    std::vector<HogwildRow> drawn;
    for (int64_t first = 0; (first = next.fetch_add(run, std::memory_order_relaxed)) < end;) {
      draw(first, std::min(first + run, end), drawn);
      own.rows += std::ssize(drawn);
      own.weight += hogwild_threads_[i].step_through(
          query_, coefficients_, drawn, sums_.rows + (first - begin) * row_shuffle_->grain());
    }
    done[i] = own;
  });
  if (end > begin) thread_tuner_.record((now() - start) / static_cast<double>(end - begin));
  for (const Sums& own : done) {
    sums_.rows += own.rows;
    sums_.weight += own.weight;
  }
}

Sums Hogwild::finish() {
  for (ColumnSums& column : sums_.columns) column.visited.resize(column.gradient.size());
  int64_t looks = 1;  // The final coefficients count as one.
  for (HogwildThread& hogwild_thread : hogwild_threads_)
    looks += hogwild_thread.report_visits(sums_);
  for (size_t c = 0; c < sums_.columns.size(); ++c) {
    ColumnSums& column = sums_.columns[c];
    for (size_t j = 0; j < column.gradient.size(); ++j) {
      const double end =
          coefficients_[c * column.gradient.size() + j].value.load(std::memory_order_relaxed);
      column.gradient[j] = query_.columns[c].coefficients[j] - end;
      column.visited[j] = (column.visited[j] + end) / static_cast<double>(looks);
    }
  }
  return std::move(sums_);
}

}  // namespace glmfeed::trainer::cpu
