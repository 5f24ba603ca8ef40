// The weights that a bootstrap's replicates give to rows.
//
// They are exponential, as in Rubin's Bayesian bootstrap. No row or cluster is ever left out, so a
// rare level keeps its estimate in every replicate. Each is a hash of the seed, the replicate and
// the cluster, and two ways of clustering multiply theirs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "design/design.hpp"
#include "trainer/query/folds.hpp"

namespace glmfeed::trainer {

// The mean of the exponential distribution within each of 256 equally likely ranges.
const std::array<double, 256>& exponential_weights();

// The seed of a cluster's draws. The second way of clustering takes the complement of `seed`.
constexpr uint64_t stream_of_cluster(uint64_t seed, double cluster) {
  return random_bits(random_bits(seed, 0), random_bits(std::bit_cast<uint64_t>(cluster + 0.0), 0));
}

// Position `replicate / 8` of a cluster's stream has a byte for each of 8 replicates, which picks
// one of the exponential weights.
constexpr size_t byte_of_replicate(uint64_t draws, int32_t replicate) {
  return draws >> (8U * (replicate % 8U)) & 0xffU;
}

// A recording's clusters are these stretches of time.
Folds bootstrap_stretches(int64_t rows);
// Other rows without clusters are each their own, unless this column of codes stands in for them.
std::optional<int64_t> codes_as_clusters(const design::Design& design, int64_t rows);

// One draw, with a mean and a variance of 1.
double replicate_weight(uint64_t seed, double cluster, int32_t replicate);

// `replicate_weight` for the rows of a block, which has the tensor of clusters.
class ReplicateWeights {
 public:
  ReplicateWeights(uint64_t seed, const data::Schema& schema, const data::Block& block);

  // It is fastest for consecutive replicates of the same rows.
  void fill(int32_t replicate, int64_t first_row, std::span<double> out);

 private:
  struct Way {
    std::vector<uint64_t> streams;  // For each row.
    std::vector<uint64_t> draws;  // For the rows of the last call, a byte for each of 8 replicates.
  };

  std::vector<Way> ways_;
  std::pair<int64_t, int32_t> drawn_{-1, -1};  // The first row and replicate / 8 of those draws.
};

}  // namespace glmfeed::trainer
