#include "trainer/backend/cpu/working_set_sums.hpp"

#include "base/error.hpp"
#include "base/serializer.hpp"

namespace glmfeed::trainer::cpu {

WorkingSetPlan::WorkingSetPlan(const Query& query, WorkingSetRequest asked)
    : request(std::move(asked)), places(query.features()) {
  for (int32_t place = 1; place < request.size(); ++place) {
    const int32_t feature = request.positions[place] - 1;
    picked.add(feature, query.centre[feature]);
    places[feature] = place;
  }
}

WorkingSetSums::WorkingSetSums(const WorkingSetPlan& plan, const Kernels& kernels,
                               GramScratch& scratch)
    : plan_(plan),
      kernels_(kernels),
      scratch_(scratch),
      matrix_((plan.side() - plan.first_row()) * plan.side()) {}

double* WorkingSetSums::next_row(double curvature) {
  if (std::ssize(curvatures_) == max_tile_rows) multiply_waiting_rows();
  const int64_t start = std::ssize(curvatures_) * plan_.request.size();
  curvatures_.push_back(curvature);
  waiting_.reserve(max_tile_rows * plan_.request.size() + padding);
  waiting_.resize(std::max<size_t>(waiting_.size(), start + plan_.request.size() + padding));
  waiting_[start] = 1;
  return &waiting_[start + 1];
}

void WorkingSetSums::multiply_waiting_rows() {
  if (curvatures_.empty()) return;
  const std::vector<double> no_centre(plan_.side());
  const Tile tile{waiting_.data(), std::ssize(curvatures_), plan_.request.size(), no_centre.data()};
  const auto multiply = [&]<class T>(const auto kernel, Aligned<T>& scratch) {
    if (std::ssize(scratch.all()) < tile.rows * plan_.side())
      scratch = Aligned<T>(max_tile_rows * plan_.side());
    kernel(tile, curvatures_.data(), scratch.data(), matrix_.data(), plan_.first_row());
  };
  plan_.request.is_rough ? multiply(kernels_.float64.rough_gram, scratch_.rough)
                         : multiply(kernels_.float64.gram, scratch_.exact);
  curvatures_.clear();
}

void WorkingSetSums::add_sparse_row(std::span<const int32_t> features, const double* values,
                                    double curvature) {
  entries_.assign(1, {0, 1});
  for (size_t k = 0; k < features.size(); ++k) {
    if (const int32_t place = plan_.places[features[k]]; place > 0)
      entries_.emplace_back(place, values[k]);
  }
  std::ranges::sort(entries_, {}, &std::pair<int32_t, double>::first);
  for (size_t a = 0; a < entries_.size(); ++a) {
    const auto [row, value] = entries_[a];
    if (row < plan_.request.known) continue;
    double* const sums = &matrix_[(row - plan_.first_row()) * plan_.side()];
    for (size_t b = 0; b <= a; ++b)
      sums[entries_[b].first] += curvature * value * entries_[b].second;
  }
}

void WorkingSetSums::add_to(ColumnSums& out) const {
  const WorkingSetRequest& request = plan_.request;
  for (int64_t row = request.known; row < request.size(); ++row) {
    const double* own = &matrix_[(row - plan_.first_row()) * plan_.side()];
    double* const sums = &out.working_rows[request.place(row)];
    for (int64_t k = 0; k <= row; ++k) sums[k] += own[k];
  }
}

void WorkingSetSums::list_fields(Fields& field) {
  field("matrix", matrix_.all());
  field("curvatures", curvatures_);
  if (std::ssize(curvatures_) > max_tile_rows) throw run_error("too many rows are waiting");
  waiting_.resize(curvatures_.size() * plan_.request.size() + padding);
  field("waiting", std::span(waiting_));
}

}  // namespace glmfeed::trainer::cpu
