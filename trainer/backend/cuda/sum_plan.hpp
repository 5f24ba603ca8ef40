// Restates what a query wants as squares of products and sums by key, and turns those back into the
// query's sums.
#pragma once

#include <functional>

#include "trainer/backend/cuda/feature_layout.hpp"
#include "trainer/backend/cuda/square_plan.hpp"

namespace glmfeed::trainer::cuda {

class SumPlan {
 public:
  // The query and the layout must outlive it. Where float64 is fast, it sums rough Hessians too.
  SumPlan(const Query& query, const FeatureLayout& layout, bool has_weak_float64);
  SumPlan(const SumPlan&) = delete;
  SumPlan& operator=(const SumPlan&) = delete;

  // The sums are those of the squares, of the sources' squares, and by key.
  void unpack(std::span<const double> sums, Sums& out) const;

  // The table's columns.
  int32_t first_slope = 0;
  int32_t weight_place = 0;
  int32_t fold_count = 0;
  int32_t width = 0;
  std::vector<LinkColumn> links;

  SquarePlan squares;
  SquarePlan source_squares;  // Of a traced history.

  std::array<std::vector<KeyedSum>, section_kinds> keyed;
  int64_t keyed_sums = 0;
  int64_t level_pairs = 0;
  std::vector<int32_t> member_of;  // As a Pairing's, with a last -1 for the void key.
  int32_t members = 0;
  std::vector<std::vector<int32_t>> member_numbers;  // For each sum of pairs of members.

 private:
  // A dense column or a slot, with its row in a triangle.
  struct Member {
    int32_t index = 0;
    int32_t row = 0;
  };
  // The lower triangle of a whole Hessian, of a working set, or of the dense columns alone.
  struct Triangle {
    void add(Sums& sums, int64_t a, int64_t b, double value) const;

    size_t column = 0;
    const WorkingSetRequest* set = nullptr;
    int64_t side = 0;  // Without a working set.
    bool is_rough = false;
    std::vector<Member> dense;  // By row.
    std::vector<Member> slots;  // By slot.
  };
  using Product = SquarePlan::Product;
  using TakeAll = std::function<void(std::span<const double>, Sums&)>;

  [[nodiscard]] std::vector<size_t> columns_that(bool (*want)(SumsWanted)) const;
  [[nodiscard]] Triangle triangle_of_set(size_t c) const;
  void plan_links();
  void plan_scalars();
  void plan_gradients();
  void plan_diagonals();
  void plan_traced_history();
  void plan_whole_hessians();
  void plan_levels();
  void plan_dense_triangles(const std::vector<size_t>& columns, const Triangle& pattern);
  void plan_dense_part(const Triangle& triangle);
  void plan_slot_part(const Triangle& triangle);
  void plan_member_pairs();
  void plan_entries(const std::vector<size_t>& columns, std::vector<Factor> entries,
                    std::vector<int64_t> places);
  void add_keyed(SectionKind kind, KeyedSum sum, int64_t count, TakeAll take);

  const Query& query_;
  const FeatureLayout& layout_;
  bool has_rough_squares_;
  std::vector<std::pair<int64_t, TakeAll>> keyed_takers_;  // With the places of their sums.
  std::vector<std::shared_ptr<const Triangle>> slot_triangles_;
};

}  // namespace glmfeed::trainer::cuda
