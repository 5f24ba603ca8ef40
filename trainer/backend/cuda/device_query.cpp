#include "trainer/backend/cuda/device_query.hpp"

#include <algorithm>

namespace glmfeed::trainer::cuda {

bool DeviceQuery::wants(SumsWanted wanted) const { return std::ranges::count(wanted_, wanted) > 0; }

void DeviceQuery::load(const Query& query) {
  groups_ = query.softmax_groups;
  size_ = query.features() + 1;
  design_ = query.design;
  has_link_sums_ = false;
  wanted_.clear();
  link_columns_.clear();
  std::vector<double> inputs = query.centre;
  inputs.resize(coefficient_stride());
  for (const QueryColumn& column : query.columns) {
    wanted_.push_back(column.wanted);
    link_columns_.push_back({column.target, column.coding, query.rule(column),
                             column.wanted == SumsWanted::max_predictor_change});
    inputs.insert(inputs.end(), column.coefficients.begin(), column.coefficients.end());
    inputs.resize(padded_count(std::ssize(inputs)));
  }
  if (const design::Term* term = history()) {
    inputs.insert(inputs.end(), term->basis.values.begin(), term->basis.values.end());
  }
  stream_.upload<double>(inputs_.reserve<double>(std::ssize(inputs)), inputs);
  stream_.upload<LinkColumn>(columns_.reserve<LinkColumn>(count()), link_columns_);

  int64_t end = vector_values();
  matrices_.clear();
  for (int64_t c = 0; c < count(); ++c) {
    matrices_.push_back(end);
    if (has_matrix(c)) end += layout(c).count();
  }
  scalars_ = end;
  end += (1 + link_thread_blocks) * count() * scalar_count;
  stream_.zero(sums_.reserve<double>(end), end * static_cast<int64_t>(sizeof(double)));
}

void DeviceQuery::apply_link(const double* y, int64_t outputs, bool has_row_terms, int64_t rows,
                             int64_t stride, double* eta, double* curvature) {
  has_link_sums_ = true;
  const LinkWork work{
      rows, stride,    outputs,         has_row_terms, y, count(), columns_.data<LinkColumn>(),
      eta,  curvature, scalars(count())};
  for (const SoftmaxGroup& group : groups_) {
    check(launch_softmax(stream_.get(), work, group), "tie the classes together");
  }
  check(launch_link(stream_.get(), work), "apply the link");
}

void DeviceQuery::download(Sums& sums) const {
  const int64_t scalar_total = count() * scalar_count;
  if (has_link_sums_) {
    check(launch_fold(stream_.get(), {scalars(count()), link_thread_blocks, scalar_total,
                                      scalar_total, true, scalars(0)}),
          "add up the loss");
  }
  std::vector<double> totals(scalar_total);
  stream_.download(totals, scalars(0));
  std::vector<double> vectors(vector_values());
  stream_.download(vectors, gradient(0));
  const auto copy_vector = [&](const double* on_device, double* out) {
    std::copy_n(&vectors[on_device - gradient(0)], size_, out);
  };
  for (int64_t c = 0; c < count(); ++c) {
    ColumnSums& out = sums.columns[c];
    if (wanted_[c] == SumsWanted::max_predictor_change) {
      out.max_predictor_change = totals[c * scalar_count + change_maximum];
      continue;
    }
    out.loss = totals[c * scalar_count + loss_sum];
    copy_vector(gradient(c), out.gradient.data());
    // A strategy sums the slopes either here or as the intercept's column.
    out.gradient[0] += totals[c * scalar_count + slope_sum];
    if (has_matrix(c)) {
      stream_.download(out.curvature, matrix(c));
    } else if (wanted_[c] == SumsWanted::diagonal) {
      copy_vector(first_row(c), out.curvature.data());
      copy_vector(diagonal(c), &out.curvature[size_]);
    }
  }
}

}  // namespace glmfeed::trainer::cuda
