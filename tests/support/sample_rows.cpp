#include "support/sample_rows.hpp"

#include <cmath>

#include "base/random_bits.hpp"
#include "design/basis.hpp"
#include "support/conformance.hpp"
#include "support/data.hpp"
#include "trainer/backend/device/self_check.hpp"

namespace glmfeed::test {
namespace {

constexpr int64_t sample_lags = 6;
constexpr int64_t sample_units = 3;

design::Term curved_term(const std::vector<data::CurveSpec>& specs, bool has_multiplier,
                         int32_t levels = 0) {
  design::Term term{.kind = design::TermKind::product, .has_multiplier = has_multiplier};
  for (const data::CurveSpec& spec : specs) term.width *= term.curves.emplace_back(spec).size();
  if (!specs.empty() && !specs[0].means.empty()) {
    term.means = design::means_of_products(term.curves);
    --term.width;
  }
  term.levels = levels;
  term.size = term.width * std::max(1, levels - 1);
  return term;
}

// Five terms over nine columns: a number (1 column), a product of two smooths (2), a polynomial
// with a multiplier (2), B-splines by 3 levels (2) and a polynomial by 20 levels (2).
std::vector<design::Term> number_terms() {
  const data::CurveSpec bsplines{.knots = {-1, 0, 0.5, 1}};
  data::CurveSpec smooth{.knots = {-1, 0.2, 1},
                         .functions = random_matrix(1, 20, 3, 1)[0],
                         .means = {1, 0.1, 0.2, 0.3},
                         .is_cyclic = true};
  std::fill_n(smooth.functions.begin(), 5, 1);  // The first is the constant.
  const data::CurveSpec polynomial{.recurrence = {2, 0.1, 3, -0.2, 4}};
  return {{.size = 1},
          curved_term({smooth, smooth}, false),
          curved_term({polynomial}, true),
          curved_term({bsplines}, false, 3),
          curved_term({polynomial}, false, 20)};
}

Matrix term_numbers(int64_t rows, int64_t seed) {
  Matrix x = random_matrix(rows, 9, seed);
  for (auto& row : x) {
    row[6] = std::floor(std::fmod(std::abs(row[6]) * 100, 3));
    row[8] = std::floor(std::fmod(std::abs(row[8]) * 100, 20));
  }
  return x;
}

design::Design design_of(SampleForm form) {
  const bool is_traced = form == SampleForm::spikes || form == SampleForm::spikes_with_curves;
  std::vector<design::Term> terms;
  if (form == SampleForm::dense) terms = {{.size = 40}};
  if (form == SampleForm::sparse) terms = {{.kind = design::TermKind::sparse, .size = 90}};
  if (form == SampleForm::table || form == SampleForm::spikes_with_curves) terms = number_terms();
  for (const int32_t levels : {4, 40, 25}) {
    if (form == SampleForm::table)
      terms.push_back({.kind = design::TermKind::category, .size = levels - 1, .levels = levels});
  }
  if (form >= SampleForm::spikes) {
    terms.insert(
        terms.begin(),
        design::Term::history(design::make_basis("bspline:4", sample_lags, ""), sample_units));
  }
  return design::Design(std::move(terms), is_traced ? 0 : 4);
}

data::Batch draw_batch(SampleForm form, int64_t number, int64_t slice_rows) {
  if (form >= SampleForm::spikes) {
    data::Batch batch =
        *make_event_batch(slice_rows, sample_units, sample_units, sample_lags, 0,
                          0.03 * static_cast<double>(1 + number % 3), slice_rows / 2);
    if (form == SampleForm::spikes_with_curves)
      add_tensor(batch, data::covariates_name, data::DType::float64,
                 term_numbers(slice_rows, number));
    return batch;
  }
  const int64_t rows = slice_rows - 4;
  Matrix y = random_matrix(rows, 1, 100 + number);
  Matrix codes;
  Matrix groups;
  for (auto& row : y) {
    const uint64_t bits = random_bits(number, codes.size());
    row[0] = std::floor(row[0] * row[0]);
    codes.push_back({static_cast<double>(bits % 4), static_cast<double>(bits / 4 % 7 * (bits % 6)),
                     static_cast<double>(bits / 256 % 25)});
    groups.push_back({static_cast<double>(bits % 11)});
  }
  data::Batch batch =
      form == SampleForm::table ? *make_batch(term_numbers(rows, number), y, rows / 2)
      : form == SampleForm::dense
          ? *make_batch(random_matrix(rows, 40, number), y, rows / 2, data::DType::float32)
          : *make_batch(random_matrix(rows, 90, number, 0.1), y, rows / 2, data::DType::float32,
                        data::Layout::csr);
  if (form == SampleForm::table) add_tensor(batch, data::codes_name, data::DType::int32, codes);
  add_tensor(batch, data::groups_name, data::DType::int16, groups);
  batch.gaps = {{0, 1}, {7, 3}};
  batch.dropped = 4;
  return batch;
}

Batches draw_batches(SampleForm form, int64_t count, int64_t rows) {
  Batches batches;
  for (int64_t number = 0; number < count; ++number) {
    data::Batch batch = draw_batch(form, number, rows);
    batch.slice = {number, 0, rows};
    batches.push_back(std::make_shared<data::Batch>(std::move(batch)));
  }
  return batches;
}

}  // namespace

SampleRows::SampleRows(SampleForm form, int64_t batch_count, int64_t batch_rows)
    : design(design_of(form)),
      batches(draw_batches(form, batch_count, batch_rows)),
      catalog(trainer::numbering_of(design, batch_count * batch_rows, batch_rows)) {}

trainer::Query SampleRows::query(const std::vector<trainer::SumsWanted>& wanted) const {
  trainer::Query query = make_query(trainer::Family::poisson, design.features,
                                    design.history() == nullptr ? 1 : sample_units, wanted);
  query.design = design;
  // Sparse features are not centred, but for one.
  for (const design::Term& term : design.terms()) {
    if (term.kind == design::TermKind::numbers || (!term.curves.empty() && term.levels < 20))
      continue;
    const int64_t kept = term.kind == design::TermKind::sparse ? 1 : 0;
    std::fill_n(query.centre.begin() + term.first + kept, term.size - kept, 0);
  }
  return query;
}

int64_t SampleRows::bytes() const {
  int64_t total = 0;
  for (const auto& batch : batches) total += batch->bytes();
  return total;
}

}  // namespace glmfeed::test
