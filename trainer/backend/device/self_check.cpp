#include "trainer/backend/device/self_check.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/error.hpp"
#include "base/random_bits.hpp"
#include "trainer/backend/device/cuda_limits.hpp"
#include "trainer/backend/reference/reference.hpp"
#include "trainer/query/multinomial.hpp"
#include "trainer/query/query_router.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t check_rows = 67;
constexpr int64_t max_outputs = 5;
// Wider rows run the same kernels, and would only slow the reference.
constexpr int64_t max_gradient_features = 4200;
constexpr int64_t max_hessian_features = 150;
constexpr int64_t max_sources = 6;
constexpr int64_t check_lags = 5;
constexpr int64_t check_functions = 3;
constexpr std::array check_levels{3, 20, 30};

class Draws {
 public:
  double next() { return 2 * random_uniform(1, counter_++) - 1; }
  std::vector<double> next(int64_t count, double scale) {
    std::vector<double> values(count);
    for (double& value : values) value = scale * next();
    return values;
  }

 private:
  uint64_t counter_ = 0;
};

bool is_multinomial(const FitKind& kind) { return kind.likelihood.response() == Response::classes; }

data::Tensor draw_features(const FitKind& kind, Draws& draws) {
  std::vector<double> values;
  std::vector<int32_t> indices;
  std::vector<int64_t> offsets{0};
  for (int64_t row = 0; row < check_rows; ++row) {
    for (int32_t j = 0; j < kind.features; ++j) {
      if (kind.layout == data::Layout::csr && draws.next() < 0.5) continue;
      values.push_back(draws.next());
      indices.push_back(j);
    }
    offsets.push_back(std::ssize(values));
  }
  const Bytes bytes = kind.dtype == data::DType::float32
                          ? Bytes::adopt(std::vector<float>(values.begin(), values.end()))
                          : Bytes::adopt(std::move(values));
  return kind.layout == data::Layout::dense
             ? data::Tensor::dense(kind.dtype, check_rows, kind.features, bytes)
             : data::Tensor::csr(kind.dtype, kind.features, bytes, Bytes::adopt(std::move(indices)),
                                 Bytes::adopt(std::move(offsets)));
}

data::Tensor draw_events(int64_t columns, int64_t lags, Draws& draws) {
  std::vector<int32_t> counts;
  std::vector<int32_t> indices;
  std::vector<int64_t> rows;
  for (int64_t row = -lags; row < check_rows; ++row) {
    for (int32_t j = 0; j < columns; ++j) {
      if (draws.next() < 0.85) continue;
      counts.push_back(draws.next() > 0 ? 2 : 1);
      indices.push_back(j);
      rows.push_back(row);
    }
  }
  return data::Tensor::events(check_rows, columns, counts, indices, rows);
}

// A number, a spline of a second one, and the categories.
design::Design table_design() {
  const design::Curve curve(data::CurveSpec{.knots = {-0.8, -0.1, 0.3, 0.9}});
  std::vector<design::Term> terms{{.size = 1},
                                  {.kind = design::TermKind::product,
                                   .size = curve.size(),
                                   .width = curve.size(),
                                   .curves = {curve}}};
  for (const int32_t levels : check_levels)
    terms.push_back({.kind = design::TermKind::category, .size = levels - 1, .levels = levels});
  return design::Design(std::move(terms));
}

data::Tensor draw_codes(Draws& draws) {
  std::vector<int32_t> codes;
  for (int64_t row = 0; row < check_rows; ++row) {
    for (const int32_t levels : check_levels)
      codes.push_back(static_cast<int32_t>(std::abs(draws.next()) * levels));
  }
  return data::Tensor::dense(data::DType::int32, check_rows, check_levels.size(),
                             Bytes::adopt(std::move(codes)));
}

std::shared_ptr<const CrossTables> all_pairs(const design::Design& design) {
  CrossTables tables = empty_cross_tables(TableLayout(design));
  for (CrossTable& table : tables) {
    for (size_t major = 1; major < table.starts.size(); ++major) {
      for (int32_t minor = 0; minor < table.minor_levels; ++minor) table.partners.push_back(minor);
      table.starts[major] = std::ssize(table.partners);
    }
  }
  return std::make_shared<CrossTables>(std::move(tables));
}

std::shared_ptr<const data::Batch> draw_batch(const FitKind& kind, Draws& draws) {
  std::vector<double> targets = draws.next(check_rows * kind.outputs, 1);
  const double low = kind.likelihood.allows_zero() ? 0 : 0.5;
  for (double& target : targets) target = target > 0 ? 1 : low;
  auto batch = std::make_shared<data::Batch>();
  batch->slice = {0, 0, check_rows};
  batch->blocks.push_back({check_rows});
  const auto add = [&](std::string_view name, const data::Tensor& tensor) {
    batch->schema.push_back({std::string(name), tensor.dtype, tensor.layout, {tensor.columns}});
    batch->blocks[0].tensors.push_back(tensor);
  };
  if (kind.layout == data::Layout::events) {
    add(data::features_name, draw_events(kind.features, check_lags, draws));
    add(data::targets_name, draw_events(kind.outputs, 0, draws));
    return batch;
  }
  const auto dense = [](const std::vector<double>& values, int64_t columns) {
    return data::Tensor::dense(data::DType::float64, check_rows, columns, Bytes::adopt(values));
  };
  add(data::features_name, draw_features(kind, draws));
  add(data::targets_name, dense(targets, kind.outputs));
  if (kind.has_terms) add(data::codes_name, draw_codes(draws));
  for (const std::string_view name : {data::weights_name, data::offsets_name}) {
    if (!kind.has_row_terms || (name == data::offsets_name && is_multinomial(kind))) continue;
    std::vector<double> values = draws.next(check_rows, 0.01);
    for (double& value : values) value += name == data::weights_name ? 2 : 0;
    add(name, dense(values, 1));
  }
  return batch;
}

void vary_columns(const QueryKind& query_kind, Query& query) {
  for (int32_t c = 0; QueryColumn & column : query.columns) {
    column.is_early = query_kind.is_early;
    // The classes of a model share their rows and weights.
    const int32_t variant = query.softmax_groups.empty() && c++ % 2 == 1 ? 1 : 0;
    if (query_kind.has_replicates && column.measure == Measure::working)
      column.replicate = 9 * variant;
    if (query_kind.has_working_sets && column.wanted == SumsWanted::gradient) {
      for (int32_t a = 0; a <= std::min(query.features(), max_hessian_features); a += 1 + variant)
        column.working_set.positions.push_back(a);
    }
  }
  if (!query_kind.has_folds) return;
  query.folds = {std::make_shared<Folds>(Folds{FoldKind::random, 3}),
                 std::vector(query.columns.size(), FoldChoice::without(1))};
}

Query draw_query(const FitKind& kind, const QueryKind& query_kind, Draws& draws) {
  Query query{kind.likelihood, Rows::all, std::vector<double>(kind.features), {}};
  if (kind.layout == data::Layout::events) {
    const data::Basis basis{"", check_lags, check_functions,
                            draws.next(check_lags * check_functions, 1)};
    query.design = design::Design({design::Term::history(basis, kind.features)},
                                  query_kind.has_busy_history ? 100 : 0);
    query.centre.resize(query.design.features);
  } else if (kind.has_terms) {
    query.design = table_design();
    query.centre.resize(query.design.features);
    query.cross_tables = all_pairs(query.design);
  } else if (kind.features > 0) {
    query.centre[0] = 0.25;
  }
  const std::vector<double> classes =
      is_multinomial(kind) ? std::vector<double>{0, 1, 2} : std::vector<double>();
  const int64_t size = (query.features() + 1) * std::max<int64_t>(1, std::ssize(classes));
  const bool has_bounded_range = has_edge(kind.likelihood);
  for (int64_t output = 0; output < kind.outputs; ++output) {
    std::vector wanted(query_kind.wanted.begin(), query_kind.wanted.end());
    // A product comes after the column whose Hessian it takes.
    std::stable_partition(wanted.begin(), wanted.end(),
                          [](SumsWanted any) { return any != SumsWanted::product; });
    for (const SumsWanted term : wanted) {
      std::vector<double> coefficients =
          draws.next(size, (has_bounded_range ? 0.05 : 1) / std::sqrt(size));
      if (has_bounded_range) coefficients[0] = predictor_at(kind.likelihood.link, 0.5);
      const Measure measure = term == SumsWanted::hessian && !query_kind.has_replicates
                                  ? Measure::score
                                  : Measure::working;
      add_columns({term, output, {}, std::move(coefficients), measure}, classes, query);
    }
  }
  vary_columns(query_kind, query);
  return query;
}

// The largest difference over the largest expected value. It is NaN if any value is.
double relative_difference(const std::vector<double>& actual, const std::vector<double>& expected) {
  double most = actual.size() == expected.size() ? 0 : NAN;
  double scale = 1e-300;
  for (size_t i = 0; i < expected.size() && !std::isnan(most); ++i) {
    most = std::max(std::abs(actual[i] - expected[i]), most);
    scale = std::max(scale, std::abs(expected[i]));
  }
  return most / scale;
}

std::optional<std::string> compare(const Query& query, const Sums& actual, const Sums& expected) {
  constexpr double rough = 1e-4;
  const double limit = actual.columns.at(0).is_rounded ? rough : 1e-10;
  for (size_t c = 0; c < query.columns.size(); ++c) {
    const ColumnSums& got = actual.columns.at(c);
    const ColumnSums& want = expected.columns[c];
    const double rough_limit = query.columns[c].wanted == SumsWanted::rough_hessian ? rough : limit;
    const double loss = relative_difference({got.loss, got.max_predictor_change},
                                            {want.loss, want.max_predictor_change});
    for (const auto& [name, difference, most] :
         {std::tuple{"loss", loss, limit},
          std::tuple{"gradient", relative_difference(got.gradient, want.gradient), limit},
          std::tuple{"working set", relative_difference(got.working_rows, want.working_rows),
                     limit},
          std::tuple{"curvature", relative_difference(got.curvature, want.curvature),
                     rough_limit}}) {
      if (!(difference <= most)) {
        return fmt::format("its {} differs from the reference's by {:.1e}", name, difference);
      }
    }
  }
  const bool counts_right = actual.rows == expected.rows &&
                            relative_difference({actual.weight}, {expected.weight}) <= limit;
  if (!counts_right) return "its count of rows is wrong";
  return std::nullopt;
}

// Asks the query twice, so that the second answer comes from any batch that the back end keeps.
std::optional<std::string> check_query(Evaluator& evaluator, FitKind kind,
                                       const QueryKind& query_kind) {
  const int64_t most_features = kind.layout == data::Layout::events ? max_sources
                                : std::ranges::any_of(query_kind.wanted, has_hessian)
                                    ? max_hessian_features
                                    : max_gradient_features;
  kind.features = std::min(kind.features, most_features);
  kind.outputs = query_kind.outputs;
  Draws draws;
  const auto batch = draw_batch(kind, draws);
  const Query query = draw_query(kind, query_kind, draws);
  const data::Catalog catalog = numbering_of(query.design, check_rows, check_rows);
  const auto evaluate = [&](Evaluator& back_end) {
    QueryRouter router(back_end, catalog, 1);
    router.begin(query);
    router.holds(batch->slice) ? router.add_held(batch->slice) : router.add(batch);
    return router.finish();
  };
  evaluator.drop_held();
  const Sums expected = evaluate(*make_reference_evaluator());
  const auto fault = compare(query, evaluate(evaluator), expected);
  return fault ? fault : compare(query, evaluate(evaluator), expected);
}

}  // namespace

data::Catalog numbering_of(const design::Design& design, int64_t rows, int64_t batch_rows) {
  data::Manifest manifest{.schema = {{std::string(data::targets_name)}},
                          .files = {{.rows = rows}},
                          .batch_rows = batch_rows};
  if (const design::Term* history = design.history()) {
    manifest.schema[0] = {
        std::string(data::targets_name), data::DType::int32, data::Layout::events, {1}};
    manifest.basis = history->basis;
    manifest.bin_ns = 1;
    manifest.stretches = {{0, rows}};
  }
  return data::Catalog(std::move(manifest));
}

FitKind FitKind::of(Likelihood likelihood, const data::Manifest& manifest) {
  FitKind kind{likelihood};
  for (const data::TensorType& type : manifest.schema) {
    kind.has_row_terms = kind.has_row_terms || data::is_row_term(type.name);
    if (type.name == data::targets_name) kind.outputs = type.columns();
    if (type.name != data::features_name) continue;
    kind.layout = type.layout;
    const bool is_kept = type.layout == data::Layout::events || type.dtype == data::DType::float32;
    kind.dtype = is_kept ? type.dtype : data::DType::float64;
    kind.features = std::max<int64_t>(type.layout == data::Layout::events ? 1 : 0, type.columns());
  }
  if (const design::Design design(manifest); design.expands_table()) {
    kind = {likelihood, data::Layout::dense, data::DType::float64,
            2,          kind.outputs,        kind.has_row_terms,
            true};
  }
  return kind;
}

std::vector<FitKind> FitKind::all() {
  return {
      {Family::binomial, data::Layout::dense, data::DType::float32, 500, 1},
      {Family::poisson, data::Layout::dense, data::DType::float64, 1100, 1},
      {Family::gaussian, data::Layout::dense, data::DType::float64, 20, max_outputs},
      {Family::binomial, data::Layout::csr, data::DType::float64, 300, 2},
      {{Family::binomial, Link::probit}, data::Layout::dense, data::DType::float32, 30, 1, true},
      {Family::tweedie, data::Layout::csr, data::DType::float64, 40, 1, true},
      {Family::multinomial, data::Layout::dense, data::DType::float64, 10, 1, true},
      {Family::gamma, data::Layout::dense, data::DType::float64, 2, 1, true, true},
      {Family::poisson, data::Layout::events, data::DType::int32, max_sources, 2}};
}

std::string FitKind::name() const {
  return fmt::format(
      "{}, {}, {} output{}{}", name_of(likelihood.family),
      has_terms ? "categories and curves"
                : fmt::format("{} {}, {} features", name_of(layout), name_of(dtype), features),
      outputs, outputs == 1 ? "" : "s", has_row_terms ? ", weighted" : "");
}

QueryKind QueryKind::of(const Query& query) {
  QueryKind query_kind{.is_early = std::ranges::all_of(query.columns, &QueryColumn::is_early),
                       .has_folds = query.folds.tells_apart(),
                       .has_replicates = query.has_replicates(),
                       .has_working_sets = query.has_working_sets(),
                       .has_busy_history = query.design.history() != nullptr &&
                                           query.design.history()->size > 0 &&
                                           !has_sparse_spikes(query.design)};
  int64_t outputs = 0;
  for (const QueryColumn& column : query.columns) {
    query_kind.wanted.insert(column.wanted);
    if (column.wanted != SumsWanted::max_predictor_change) ++outputs;
  }
  if (!query.softmax_groups.empty()) outputs = std::ssize(query.softmax_groups);
  query_kind.outputs = outputs >= max_outputs ? max_outputs : std::clamp<int64_t>(outputs, 1, 2);
  return query_kind;
}

std::vector<QueryKind> QueryKind::all(const FitKind& kind) {
  using enum SumsWanted;
  std::vector<QueryKind> query_kinds{
      {{gradient, max_predictor_change}, kind.outputs},
      {.wanted = {gradient}, .outputs = kind.outputs, .is_early = true},
      {.wanted = {diagonal}, .outputs = kind.outputs, .has_folds = true},
      {{rough_hessian, hessian}, kind.outputs},
      {.wanted = {gradient},
       .outputs = kind.outputs,
       .has_replicates = true,
       .has_working_sets = kind.layout != data::Layout::events}};
  if (kind.has_terms) query_kinds.push_back({{product, levels, level_pairs}, kind.outputs});
  return query_kinds;
}

std::optional<std::string> check_against_reference(
    const std::function<std::unique_ptr<Evaluator>()>& make, const FitKind& kind,
    const std::vector<QueryKind>& query_kinds) try {
  const auto evaluator = make();
  for (const QueryKind& query_kind : query_kinds) {
    if (auto fault = check_query(*evaluator, kind, query_kind)) return fault;
  }
  return std::nullopt;
} catch (const Error& error) {
  return fmt::format("it could not run, since {}", error.what());
}

}  // namespace glmfeed::trainer
