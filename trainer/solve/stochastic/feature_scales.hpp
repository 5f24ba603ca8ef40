// How large each feature is where it is stored, and how often that is.
#pragma once

#include "trainer/query/problem.hpp"
#include "trainer/query/sparse_centre.hpp"

namespace glmfeed::trainer {

// Vectors have the intercept's entry first, and are of the features less their centre.
class FeatureScales {
 public:
  // The problem must outlive it.
  explicit FeatureScales(const Problem& problem);

  void add(const data::Batch& batch);

  // The mean square of each feature, with each value weighted by its own square. For an indicator
  // that is 1, however rare it is. A feature that no row has shown gets a guess.
  [[nodiscard]] std::vector<double> peaks() const;
  // The share of the weight that lies in rows that store each feature. Not for events.
  [[nodiscard]] std::vector<double> shares() const;

 private:
  struct Tally {
    double weight = 0;
    double squares = 0;
    double fourths = 0;

    void add(double value, double times) {
      weight += times;
      squares += times * value * value;
      fourths += times * value * value * value * value;
    }
  };

  void add_dense(const data::Tensor& x, std::span<const double> weights);
  void add_sparse(const data::Tensor& x, std::span<const double> weights);

  const Problem& problem_;
  SparseCentre sparse_centre_;
  std::vector<Tally> tallies_;  // Without the intercept.
  double weight_ = 0;
};

}  // namespace glmfeed::trainer
