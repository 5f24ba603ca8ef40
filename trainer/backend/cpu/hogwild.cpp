#include "trainer/backend/cpu/hogwild.hpp"

#include "base/parallel.hpp"
#include "base/random_bits.hpp"
#include "trainer/query/row_softmax.hpp"
#include "trainer/query/sparse_centre.hpp"
#include "trainer/query/sparsifier.hpp"

namespace glmfeed::trainer::cpu {

// All but dense features are float64, and sparse ones are centred.
struct HogwildBlock {
  data::Tensor x;
  Bytes targets;
  int64_t outputs = 0;
  Bytes weights;
  Bytes offsets;
};

struct HogwildRow {
  const HogwildBlock* block = nullptr;
  int64_t row = 0;
};

namespace {

constexpr int64_t rows_at_once = 256;
constexpr auto relaxed = std::memory_order_relaxed;

float to_float32(double value) { return static_cast<float>(std::min(value, 1e38)); }

// The gains are those of a step that takes the ridge at its end, which no step can overshoot.
void load(const Query& query, std::span<SharedCoefficient> shared) {
  const HogwildRequest& hogwild = *query.minibatch.hogwild;
  const double ridge =
      hogwild.ridge * hogwild.schedule.at(static_cast<double>(hogwild.rows_before));
  // A ridge guarantees so much curvature that steps much above 1 / (ridge t) only add noise.
  const double age = hogwild.longest_move ? static_cast<double>(hogwild.rows_before) / 1.5 : 0;
  for (size_t c = 0; c < query.columns.size(); ++c) {
    const std::vector<double>& coefficients = query.columns[c].coefficients;
    const auto column = shared.subspan(c * coefficients.size());
    for (size_t j = 0; j < coefficients.size(); ++j) {
      const double square = (*query.minibatch.units)[j] * (*query.minibatch.units)[j];
      const double share = (*hogwild.shares)[j];
      const double rarity = j > 0 && share > 0 ? 1 / share : 0;
      const double gain =
          square / (1 + hogwild.steps[c] * ridge * square * (rarity + (j > 0 ? age : 0)));
      column[j].value.store(coefficients[j], relaxed);
      column[j].gain = j > 0 || hogwild.intercept ? to_float32(gain) : 0;
      column[j].penalty = to_float32(gain * rarity);
    }
  }
}

void add_to(SharedCoefficient& coefficient, double change) {
  coefficient.value.store(coefficient.value.load(relaxed) + change, relaxed);
}

// The memory holds steps in the features' units, so that all compete alike.
void move_sparsified(Move move, const RowValues& x, const double* units, Sparsifier& memory,
                     SharedCoefficient* column) {
  memory.add(0, -move.slope * column->gain / units[0]);
  for (int64_t k = 0; k < x.count; ++k) {
    const int64_t j = 1 + (x.indices == nullptr ? k : x.indices[k]);
    const double before = column[j].value.load(relaxed);
    memory.add(j, (move.end<false>(before, x.values[k], column[j]) - before) / units[j]);
  }
  for (const auto [j, change] : memory.release()) add_to(column[j], change * units[j]);
}

void fetch(const void* start, int64_t bytes) {
  for (int64_t at = 0; at < std::min(bytes + 63, kibibyte); at += 64) {
    __builtin_prefetch(static_cast<const char*>(start) + std::min(at, bytes));
  }
}

// Rows lie all over the window, so each is prefetched: first its offset, and later its values.
void fetch_place(HogwildRow row) {
  const HogwildBlock& block = *row.block;
  if (block.x.layout == data::Layout::csr)
    __builtin_prefetch(&block.x.offsets.as<int64_t>()[row.row]);
  __builtin_prefetch(&block.targets.as<double>()[row.row * block.outputs]);
}

void fetch_values(HogwildRow row) {
  const data::Tensor& x = row.block->x;
  const int64_t start = x.row_start(row.row);
  const int64_t count = x.row_start(row.row + 1) - start;
  const int64_t size = x.layout == data::Layout::csr ? 8 : data::size_of(x.dtype);
  fetch(x.values.data() + start * size, count * size);
  if (x.layout == data::Layout::csr) fetch(x.indices.as<int32_t>().data() + start, count * 4);
}

// Draws the first row of each of these grains, then the second, and so on. Neighbours are quick to
// read together, but may be alike.
void draw(const data::RowShuffle& shuffle, const HogwildBlock* blocks, int64_t begin, int64_t end,
          std::vector<HogwildRow>& rows) {
  rows.clear();
  for (int64_t position = begin; position < end; ++position) {
    const auto [block, row] = shuffle.at(position);
    rows.push_back({&blocks[block], row});
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const HogwildRow after{rows[i].block, rows[i].row + 1};
    if (after.row % shuffle.grain() > 0 && after.row < after.block->x.rows) rows.push_back(after);
  }
}

}  // namespace

class alignas(128) HogwildThread {
 public:
  HogwildThread(const Kernels& kernels, const Query& query, std::span<SharedCoefficient> shared,
                int64_t number)
      : kernels_(kernels), query_(query), shared_(shared) {
    for (size_t c = 0; query.minibatch.sparsity && c < query.columns.size(); ++c) {
      memories_.emplace_back(query.features() + 1, *query.minibatch.sparsity,
                             random_bits(random_bits(query.minibatch.hogwild->seed, number), c));
    }
  }

  // `before` rows of this query come ahead of these. Returns their weight.
  double step_through(std::span<const HogwildRow> rows, int64_t before) {
    const HogwildRequest& hogwild = *query_.minibatch.hogwild;
    double total = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      fetch_place(rows[std::min(i + 8, rows.size() - 1)]);
      fetch_values(rows[std::min(i + 3, rows.size() - 1)]);
      const auto [block, row] = rows[i];
      const double weight = block->weights.size() > 0 ? block->weights.as<double>()[row] : 1;
      const auto time = static_cast<double>(hogwild.rows_before + before++);
      const RowValues x = values_of(block->x, row);
      step(x, rows[i], weight * hogwild.schedule.at(time));
      total += weight;
      values_since_sample_ += 1 + x.count;
    }
    // Samples the coefficients for their average, as often as costs little beside the steps.
    if (values_since_sample_ >= 8 * query_.features()) {
      for (size_t a = 0; a < visited_.size(); ++a) visited_[a] += shared_[a].value.load(relaxed);
      values_since_sample_ = 0;
      ++samples_;
    }
    return total;
  }

  // Adds its samples of the coefficients to `visited`, and returns how many it took.
  int64_t report_visits(Sums& sums) {
    for (auto own = visited_.begin(); ColumnSums & column : sums.columns) {
      for (double& sum : column.visited) sum += std::exchange(*own++, 0);
    }
    return std::exchange(samples_, 0);
  }

 private:
  RowValues values_of(const data::Tensor& x, int64_t row) {
    if (x.layout == data::Layout::csr) {
      const int64_t start = x.row_start(row);
      return {x.values.as<double>().data() + start, x.row_start(row + 1) - start,
              x.indices.as<int32_t>().data() + start};
    }
    values_.resize(x.columns);
    x.read_row(row, values_);
    std::ranges::transform(values_, query_.centre, values_.begin(), std::minus());
    return {values_.data(), x.columns};
  }

  void step(const RowValues& x, HogwildRow row, double length) {
    const HogwildRequest& hogwild = *query_.minibatch.hogwild;
    const HogwildBlock& block = *row.block;
    const double* targets = &block.targets.as<double>()[row.row * block.outputs];
    const double offset = block.offsets.size() > 0 ? block.offsets.as<double>()[row.row] : 0;
    const size_t size = query_.features() + 1;
    for (size_t c = 0; c < eta_.size(); ++c) {
      std::tie(eta_[c], norms_[c]) = kernels_.read_row(x, &shared_[c * size]);
    }
    scalar::tie_classes(query_, targets, eta_.data());
    for (size_t c = 0; c < eta_.size(); ++c) {
      const QueryColumn& asked = query_.columns[c];
      const auto [slope, curvature] = scalar::derivatives(
          query_.rule(asked), asked.coding(targets[asked.target]), eta_[c] + offset);
      const double stiffness =
          hogwild.longest_move ? std::max(curvature, std::abs(slope) / *hogwild.longest_move) : 0;
      const double step = length * hogwild.steps[c];
      const Move move{step * slope / std::max(1.0, step * norms_[c] * stiffness),
                      step * hogwild.ridge, step * hogwild.lasso};
      SharedCoefficient* column = &shared_[c * size];
      if (!memories_.empty()) {
        move_sparsified(move, x, query_.minibatch.units->data(), memories_[c], column);
        continue;
      }
      if (hogwild.intercept) add_to(*column, -move.slope * column->gain);
      const bool is_gentle = move.lasso == 0 && block.weights.size() == 0;
      (is_gentle ? kernels_.move_gently : kernels_.move)(move, x, column);
    }
  }

  const Kernels& kernels_;
  const Query& query_;
  std::span<SharedCoefficient> shared_;
  std::vector<Sparsifier> memories_;  // For each column.
  std::vector<double> values_;        // The features of a dense row.
  // The predictor of each column, and the row's norm in it.
  std::vector<double> eta_ = std::vector<double>(query_.columns.size());
  std::vector<double> norms_ = eta_;
  std::vector<double> visited_ = std::vector<double>(shared_.size());
  int64_t samples_ = 0;
  int64_t values_since_sample_ = 0;
};

Hogwild::Hogwild(const Kernels& kernels, int64_t threads) : kernels_(kernels), threads_(threads) {}
Hogwild::~Hogwild() = default;

void Hogwild::begin(const Query& query) {
  // The threads' top-k memories are scaled by the units, so they stay valid while those do.
  const bool goes_on = query_.minibatch.hogwild && query_.columns.size() == query.columns.size() &&
                       query_.minibatch.units == query.minibatch.units;
  query_ = query;
  if (!goes_on) {
    row_shuffle_.reset();
    coefficients_ = std::vector<SharedCoefficient>((query.features() + 1) * query.columns.size());
    hogwild_threads_.clear();
    for (int64_t i = 0; i < threads_; ++i)
      hogwild_threads_.emplace_back(kernels_, query_, coefficients_, i);
  }
  load(query, coefficients_);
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
    for (int64_t first = 0; (first = next.fetch_add(run, relaxed)) < end;) {
      draw(*row_shuffle_, blocks_.data(), first, std::min(first + run, end), drawn);
      own.rows += std::ssize(drawn);
      own.weight += hogwild_threads_[i].step_through(
          drawn, sums_.rows + (first - begin) * row_shuffle_->grain());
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
  int64_t samples = 1;  // The final coefficients count as one.
  for (HogwildThread& hogwild_thread : hogwild_threads_)
    samples += hogwild_thread.report_visits(sums_);
  for (size_t c = 0; c < sums_.columns.size(); ++c) {
    ColumnSums& column = sums_.columns[c];
    for (size_t j = 0; j < column.gradient.size(); ++j) {
      const double end = coefficients_[c * column.gradient.size() + j].value.load(relaxed);
      column.gradient[j] = query_.columns[c].coefficients[j] - end;
      column.visited[j] = (column.visited[j] + end) / static_cast<double>(samples);
    }
  }
  return std::move(sums_);
}

}  // namespace glmfeed::trainer::cpu
