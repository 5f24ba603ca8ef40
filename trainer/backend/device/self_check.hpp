// Compares a back end with the reference on a small batch, before it is trusted with a fit.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "data/manifest.hpp"
#include "trainer/query/evaluator.hpp"

namespace glmfeed::trainer {

// What decides which kernels a fit runs.
struct FitKind {
  static FitKind of(Likelihood likelihood, const data::Manifest& manifest);
  // One of every kind that a back end treats differently.
  static std::vector<FitKind> all();
  [[nodiscard]] std::string name() const;

  Likelihood likelihood;
  data::Layout layout = data::Layout::dense;
  data::DType dtype = data::DType::float64;
  int64_t features = 1;  // Or sources of events.
  int64_t outputs = 1;
  bool has_row_terms = false;
  bool has_terms = false;  // Categories and curves, for which a few of each stand.
};

// The parts of a query that decide which of those kernels answer it.
struct QueryKind {
  static QueryKind of(const Query& query);
  // Enough kinds of query to run every kernel that this kind of fit can use.
  static std::vector<QueryKind> all(const FitKind& kind);

  // NOLINTNEXTLINE(modernize-use-nullptr): the finding is about code that the compiler writes.
  auto operator<=>(const QueryKind&) const = default;

  std::set<SumsWanted> wanted;
  int64_t outputs = 1;  // Columns for each kind of sums, up to a few.
  bool is_early = false;
  bool has_folds = false;
  bool has_replicates = false;
  bool has_working_sets = false;
  bool has_busy_history = false;
};

// A catalog that only numbers made-up rows, which is all that their folds and clusters need.
data::Catalog numbering_of(const design::Design& design, int64_t rows, int64_t batch_rows);

// Returns what differs or what failed, or nothing. `make` makes an evaluator of the back end.
std::optional<std::string> check_against_reference(
    const std::function<std::unique_ptr<Evaluator>()>& make, const FitKind& kind,
    const std::vector<QueryKind>& query_kinds);

}  // namespace glmfeed::trainer
