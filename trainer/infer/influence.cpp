#include "trainer/infer/influence.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "base/parallel.hpp"
#include "base/random_bits.hpp"
#include "base/text.hpp"
#include "trainer/family/scalar_math.hpp"
#include "trainer/infer/cluster_sums.hpp"
#include "trainer/model/row_responses.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {
namespace {

// What one block adds.
struct BlockScores {
  design::BlockView view;  // Its features are expanded only where they are summed.
  Vector slopes;           // By row, then by class.
  Vector influences;       // By row, then by column of the bread. Empty where features are summed.
  std::vector<std::vector<uint64_t>> keys;  // For each way, and then for both.
};

// Whether all rows of each level of an absorbed term lie in one cluster.
struct Nesting {
  void add(const BlockScores& block) {
    const data::Tensor& codes = *block.view.codes;
    for (int64_t row = 0; row < codes.rows && holds; ++row) {
      uint64_t& known = keys[codes.values.as<int32_t>()[row * codes.columns + column]];
      holds = known == 0 || known == block.keys[way][row];
      known = block.keys[way][row];
    }
  }

  const design::Term* term;
  int64_t column;
  size_t way;
  std::vector<uint64_t> keys;
  bool holds = true;
};

struct Way {
  ClusterSums sums;
  double sign = 1;
  bool is_open = true;
  int64_t clusters = 0;
};

std::vector<std::string> crossed_names(const std::string& name) {
  std::vector<std::string> names(1);
  for (const char own : folded(name))
    own == ':' || own == '^' ? void(names.emplace_back()) : names.back().push_back(own);
  std::ranges::sort(names);
  return names;
}

// A few columns are cheapest to sum as each row's influence. Otherwise the clusters sum the scores
// of all features, which may be sparse, and the bread comes last.
class InfluenceSummer {
 public:
  InfluenceSummer(const Problem& problem, const Solution& solution, size_t k, const Bread& bread,
                  size_t ways)
      : problem_(problem),
        output_(problem.outputs[k]),
        bread_(bread),
        predictor_(query_for(solution.coefficients[k])) {
    const int64_t width = by_row_ ? std::max<int64_t>(1, count_) : problem.size();
    for (size_t way = 0; way < ways * (ways + 1) / 2; ++way)
      ways_.push_back({ClusterSums(width), way < ways ? 1.0 : -1.0});
  }

  Influence run(std::span<Nesting> nestings, const SolverStatus& status, Passes& passes) {
    do {
      passes.visit_all([&](const data::Batch& batch) { add(batch, nestings, passes.threads()); });
      passes.record(status);
      nestings = {};
      passes.run_interruptibly([&] {
        for (Way& way : ways_) close_range(way, passes.solver_threads(1));
      });
    } while (std::ranges::any_of(ways_, &Way::is_open));
    Influence found{lower_.selfadjointView<Eigen::Lower>()};
    for (const Way& way : ways_) {
      if (way.sign > 0) found.clusters.push_back(way.clusters);
    }
    return found;
  }

 private:
  [[nodiscard]] Query query_for(const Vector& coefficients) const {
    Query query = problem_.query(Rows::all);
    for (auto run = coefficients.begin(); run != coefficients.end(); run += problem_.run_size())
      query.columns.push_back({.coefficients = {run, run + problem_.run_size()}});
    for (int64_t i = 0; i < count_ && by_row_; ++i)
      query.columns.push_back(
          {.coefficients = {bread_.columns.col(i).begin(), bread_.columns.col(i).end()}});
    return query;
  }

  // Each row's weighted slopes, in the place of its predictors.
  void to_slopes(double y, double offset, double weight, std::span<double> predictors) const {
    if (problem_.classes.empty()) {
      predictors[0] = weight * scalar::derivatives({problem_.spec.likelihood}, output_.coding(y),
                                                   predictors[0] + offset)
                                   .first;
      return;
    }
    to_means(problem_.spec.likelihood, 0, predictors);
    for (size_t c = 0; c < predictors.size(); ++c)
      predictors[c] = weight * (predictors[c] - (y == problem_.classes[c] ? 1 : 0));
  }

  [[nodiscard]] BlockScores read(const data::Schema& schema, const data::Block& block) const {
    BlockScores own{predictor_.view_of(schema, block)};
    const int64_t runs = problem_.runs();
    const int64_t columns = runs + (by_row_ ? count_ : 0);
    Vector predictors(block.rows * columns);
    predictor_.predict(own.view, 0, predictors);
    const RowResponses responses(own.view);
    own.slopes.resize(block.rows * runs);
    own.influences.resize(block.rows * (columns - runs));
    for (int64_t row = 0; row < block.rows; ++row) {
      const auto slopes = std::span(own.slopes).subspan(row * runs, runs);
      std::copy_n(&predictors[row * columns], runs, slopes.begin());
      to_slopes(responses.target(row, output_), responses.offset(row), responses.weight(row),
                slopes);
      for (int64_t i = 0; i < columns - runs; ++i)
        own.influences[row * count_ + i] = slopes[0] * predictors[row * columns + 1 + i];
    }
    if (!by_row_) own.view = design::BlockView(schema, block, problem_.design);
    read_keys(schema, block, own.keys);
    return own;
  }

  void read_keys(const data::Schema& schema, const data::Block& block,
                 std::vector<std::vector<uint64_t>>& keys) const {
    keys.assign(ways_.size(), std::vector<uint64_t>(block.rows));
    for (size_t way = 0; way < std::min<size_t>(2, ways_.size()); ++way) {
      const int tensor =
          data::find_tensor(schema, way == 0 ? data::clusters_name : data::second_clusters_name);
      if (tensor < 0) throw run_error("a producer cannot apply [[cluster]]; upgrade it");
      std::ranges::transform(
          block.tensors[tensor].float64_values().as<double>(), keys[way].begin(),
          [](double cluster) { return random_bits(std::bit_cast<uint64_t>(cluster + 0.0), 0); });
    }
    if (ways_.size() > 2) std::ranges::transform(keys[0], keys[1], keys[2].begin(), random_bits);
  }

  // The features are not centred here.
  void add_scores(const BlockScores& block, int64_t row, Vector& values, double* sums) const {
    const data::Tensor& x = *block.view.x;
    const int64_t start = x.row_start(row);
    values.resize(x.row_start(row + 1) - start);
    data::to_float64(x.dtype, x.values.data() + start * data::size_of(x.dtype), values);
    const int32_t* indices =
        x.layout == data::Layout::csr ? x.indices.as<int32_t>().data() + start : nullptr;
    for (int64_t run = 0; run < problem_.runs(); ++run, sums += problem_.run_size()) {
      const double slope = block.slopes[row * problem_.runs() + run];
      sums[0] += slope;
      for (size_t j = 0; j < values.size(); ++j)
        sums[1 + (indices == nullptr ? j : indices[j])] += slope * values[j];
    }
  }

  void add_to_way(const BlockScores& block, size_t way) {
    Vector values;
    for (int64_t row = 0; row < block.view.rows && ways_[way].is_open; ++row) {
      double* const sums = ways_[way].sums.find(block.keys[way][row]);
      if (sums == nullptr) continue;
      if (!by_row_) add_scores(block, row, values, sums);
      for (int64_t i = 0; i < count_ && by_row_; ++i) sums[i] += block.influences[row * count_ + i];
    }
  }

  void add(const data::Batch& batch, std::span<Nesting> nestings, int64_t threads) {
    // One block for each thread at a time, since influences may be far wider than their rows.
    for (size_t first = 0; first < batch.blocks.size(); first += threads) {
      std::vector<std::optional<BlockScores>> blocks(
          std::min<size_t>(threads, batch.blocks.size() - first));
      for_each_index(blocks.size(), threads,
                     [&](size_t b) { blocks[b] = read(batch.schema, batch.blocks[first + b]); });
      for (const std::optional<BlockScores>& block : blocks) {
        for_each_index(ways_.size() + nestings.size(), threads, [&](size_t i) {
          i < ways_.size() ? add_to_way(block.value(), i)
                           : nestings[i - ways_.size()].add(block.value());
        });
        if (ways_.empty())
          add_squares(Eigen::Map<const Eigen::MatrixXd>(block.value().influences.data(), count_,
                                                        block.value().view.rows),
                      1);
      }
    }
  }

  void add_squares(const Eigen::Ref<const Eigen::MatrixXd>& influences, double sign) {
    if (count_ > 0) lower_.selfadjointView<Eigen::Lower>().rankUpdate(influences, sign);
  }

  void close_range(Way& way, const SolverThreads& threads) {
    constexpr int64_t at_once = 512;
    const int64_t clusters = way.sums.clusters();
    const Eigen::Map<const Eigen::MatrixXd> all(way.sums.sums().data(),
                                                by_row_ ? count_ : problem_.size(), clusters);
    const Eigen::Map<const Eigen::VectorXd> centre(problem_.centre.data(), problem_.features());
    for (int64_t first = 0; first < clusters; first += at_once) {
      threads.throw_if_stopped();
      Eigen::MatrixXd own = all.middleCols(first, std::min(at_once, clusters - first));
      for (int64_t start = 0; start < problem_.size() && !by_row_; start += problem_.run_size())
        own.middleRows(start + 1, centre.size()) -= centre * own.row(start).eval();
      if (!by_row_) own = bread_.columns.transpose() * own;
      add_squares(own, way.sign);
    }
    way.clusters += clusters;
    way.is_open = way.sums.next_range();
  }

  const Problem& problem_;
  const Output& output_;
  const Bread& bread_;
  int64_t count_ = std::ssize(bread_.positions);
  bool by_row_ = infers_by_level(problem_);
  RowPredictor predictor_;
  std::vector<Way> ways_;
  Eigen::MatrixXd lower_ = Eigen::MatrixXd::Zero(count_, count_);
};

}  // namespace

// As in fixest, a term is nested if it crosses the columns of a way. The rows are only asked if
// some way is no absorbed term.
Influence sum_influence(const Model& model, const Problem& problem, const Solution& solution,
                        size_t k, const Bread& bread, const SolverStatus& status, Passes& passes) {
  const std::span<const design::Term> terms = problem.design.terms();
  const std::vector<design::TermColumns> places = design::columns_of(problem.design);
  const bool asks_rows = !std::ranges::all_of(model.clusters, [&](const Clustering& way) {
    return std::ranges::any_of(terms, [&](const design::Term& term) {
      return term.is_absorbed && crossed_names(term.name) == crossed_names(way.name);
    });
  });
  std::set<const design::Term*> nested;
  std::vector<Nesting> nestings;
  for (size_t t = 0; t < terms.size(); ++t) {
    for (size_t way = 0; way < model.clusters.size() && terms[t].is_absorbed; ++way) {
      if (std::ranges::includes(crossed_names(terms[t].name),
                                crossed_names(model.clusters[way].name))) {
        nested.insert(&terms[t]);
      } else if (asks_rows) {
        nestings.push_back(
            {&terms[t], places[t].code, way, std::vector<uint64_t>(terms[t].levels)});
      }
    }
  }
  Influence found = InfluenceSummer(problem, solution, k, bread, model.clusters.size())
                        .run(nestings, status, passes);
  for (const Nesting& nesting : nestings) {
    if (nesting.holds) nested.insert(nesting.term);
  }
  for (const design::Term* term : nested)
    found.nested_levels += model.fitted_levels(problem.design, *term) - 1;
  return found;
}

}  // namespace glmfeed::trainer
