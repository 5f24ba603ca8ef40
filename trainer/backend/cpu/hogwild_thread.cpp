#include "trainer/backend/cpu/hogwild_thread.hpp"

#include "base/random_bits.hpp"
#include "trainer/query/row_softmax.hpp"

namespace glmfeed::trainer::cpu {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

void add_to(SharedCoefficient& weight, double change) {
  weight.value.store(weight.value.load(relaxed) + change, relaxed);
}

// The memory holds steps in the features' units, so that all compete alike.
void move_some(Move move, const RowValues& x, const double* units, Sparsifier& memory,
               SharedCoefficient* column) {
  memory.add(0, -move.slope * column->gain / units[0]);
  for (int64_t k = 0; k < x.count; ++k) {
    const int64_t j = 1 + (x.indices == nullptr ? k : x.indices[k]);
    const double weight = column[j].value.load(relaxed);
    memory.add(j, (move.end<false>(weight, x.values[k], column[j]) - weight) / units[j]);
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

}  // namespace

HogwildThread::HogwildThread(const HogwildKernels& kernels, const Query& query, int64_t number)
    : kernels_(kernels),
      eta_(query.columns.size()),
      norms_(eta_.size()),
      visited_(eta_.size() * (query.features() + 1)) {
  for (size_t c = 0; query.minibatch.sparsity && c < query.columns.size(); ++c) {
    memories_.emplace_back(query.features() + 1, *query.minibatch.sparsity,
                           random_bits(random_bits(query.minibatch.hogwild->seed, number), c));
  }
}

void HogwildThread::step(const Query& query, SharedCoefficients shared, const RowValues& x,
                         HogwildRow row, double length) {
  const HogwildRequest& hogwild = *query.minibatch.hogwild;
  const HogwildBlock& block = *row.block;
  const double* targets = &block.targets.as<double>()[row.row * block.outputs];
  const double offset = block.offsets.size() > 0 ? block.offsets.as<double>()[row.row] : 0;
  const size_t size = query.features() + 1;
  for (size_t c = 0; c < eta_.size(); ++c) {
    std::tie(eta_[c], norms_[c]) = kernels_.read(x, &shared[c * size]);
  }
  scalar::tie_classes(query, targets, eta_.data());
  for (size_t c = 0; c < eta_.size(); ++c) {
    const QueryColumn& asked = query.columns[c];
    const auto [slope, curvature] = scalar::derivatives(
        query.rule(asked), asked.coding(targets[asked.target]), eta_[c] + offset);
    const double stiffness =
        hogwild.longest_move ? std::max(curvature, std::abs(slope) / *hogwild.longest_move) : 0;
    const double step = length * hogwild.steps[c];
    const Move move{step * slope / std::max(1.0, step * norms_[c] * stiffness),
                    step * hogwild.ridge, step * hogwild.lasso};
    SharedCoefficient* column = &shared[c * size];
    if (!memories_.empty()) {
      move_some(move, x, query.minibatch.units->data(), memories_[c], column);
      continue;
    }
    if (hogwild.intercept) add_to(*column, -move.slope * column->gain);
    const bool is_gentle = move.lasso == 0 && block.weights.size() == 0;
    (is_gentle ? kernels_.move_gently : kernels_.move)(move, x, column);
  }
}

double HogwildThread::step_through(const Query& query, SharedCoefficients shared,
                                   std::span<const HogwildRow> rows, int64_t before) {
  double total = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    fetch_place(rows[std::min(i + 8, rows.size() - 1)]);
    fetch_values(rows[std::min(i + 3, rows.size() - 1)]);
    const auto [block, row] = rows[i];
    const data::Tensor& x = block->x;
    const double weight = block->weights.size() > 0 ? block->weights.as<double>()[row] : 1;
    const double length = weight * query.minibatch.hogwild->schedule.at(static_cast<double>(
                                       query.minibatch.hogwild->rows_before + before++));
    total += weight;
    values_since_look_ += 1 + x.row_start(row + 1) - x.row_start(row);
    if (x.layout == data::Layout::csr) {
      const int64_t start = x.row_start(row);
      const RowValues stored{x.values.as<double>().data() + start, x.row_start(row + 1) - start,
                             x.indices.as<int32_t>().data() + start};
      step(query, shared, stored, rows[i], length);
      continue;
    }
    values_.resize(x.columns);
    x.read_row(row, values_);
    std::ranges::transform(values_, query.centre, values_.begin(), std::minus());
    step(query, shared, {values_.data(), x.columns}, rows[i], length);
  }
  // Samples the coefficients for their average, as often as costs little beside the steps.
  if (values_since_look_ >= 8 * query.features()) look(shared);
  return total;
}

void HogwildThread::look(SharedCoefficients shared) {
  for (size_t a = 0; a < visited_.size(); ++a) visited_[a] += shared[a].value.load(relaxed);
  values_since_look_ = 0;
  ++looks_;
}

int64_t HogwildThread::report_visits(Sums& sums) {
  for (auto own = visited_.begin(); ColumnSums & column : sums.columns) {
    for (double& sum : column.visited) sum += std::exchange(*own++, 0);
  }
  return std::exchange(looks_, 0);
}

}  // namespace glmfeed::trainer::cpu
