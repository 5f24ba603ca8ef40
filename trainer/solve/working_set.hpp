// The features that a lasso is solved on for now, with their Hessian.
#pragma once

#include "trainer/solve/lbfgs.hpp"
#include "trainer/solve/line_search.hpp"

namespace glmfeed::trainer {

// Its members are a Penalty's ranges, by number. Each class has its own, and the Hessian has no
// entries between classes.
class WorkingSet {
 public:
  // The problem must outlive it.
  explicit WorkingSet(const Problem& problem) : problem_(problem), layout_(problem) {}

  [[nodiscard]] const std::vector<int64_t>& members() const { return members_; }
  [[nodiscard]] bool is_rough() const { return is_rough_; }
  [[nodiscard]] int64_t size() const { return std::ssize(positions_); }

  // Chooses the members that the next Hessian is for. With `keeps_entries`, only the rows of new
  // members are asked for.
  void propose(const std::vector<bool>& is_chosen, bool keeps_entries, bool is_rough);
  // One for each class.
  [[nodiscard]] const std::vector<WorkingSetRequest>& requests() const { return requests_; }
  // Takes the answers, after which the proposed members are the members.
  void adopt(std::span<const ColumnSums> sums, double weight);

  // Adds a pair for L-BFGS, which corrects the Hessian in later steps. `forget` drops all pairs.
  void learn(const Vector& step, const Vector& gradient_change);
  void forget() { lbfgs_.clear(); }
  // Frees the memory.
  void clear();

  // The proximal Newton step within the set, which must hold all of the point's coefficients that
  // are not 0. The other arguments are as in LassoModel.
  [[nodiscard]] Vector step(const LineSearch& from, const Vector& guess, double precision,
                            const SolverThreads& threads);

  // Frees what only a series of steps needs.
  void free_rough_values() { rough_values_ = std::vector<float>(); }

  void list_fields(Fields& field);

 private:
  [[nodiscard]] Vector restricted(const Vector& whole) const;
  [[nodiscard]] int64_t run_of(int64_t member) const {
    return layout_.range(member).first / problem_.run_size();
  }

  const Problem& problem_;
  Penalty layout_;
  std::vector<int64_t> members_;     // By class, and then in the order of their admission.
  std::vector<int64_t> positions_;   // Of each class's intercept and then its members' features.
  Quadratic hessian_;                // Of the mean loss, for `positions_`.
  bool is_rough_ = false;            // It is from float32 products.
  std::vector<float> rough_values_;  // Then a copy of its values, during a series of steps.
  Lbfgs lbfgs_{12, /*rescale=*/false};
  std::vector<int64_t> proposed_;
  std::vector<WorkingSetRequest> requests_;
};

}  // namespace glmfeed::trainer
