// A query as the broadcasts that take it to producers, and its sums on the way back.
#pragma once

#include "trainer/query/query.hpp"
#include "wire/messages.hpp"

namespace glmfeed::trainer {

// What a producer must know beside the query.
struct Instructions {
  std::string device;
  std::vector<Coding> codings;  // As Targets has them, for checking rows.
  std::vector<double> classes;
};

// Encodes all but the coefficients and `vectors_of`. It seldom changes from one query to the next.
Bytes describe(const Query& query, const Instructions& instructions);
// The centre and any units and cross tables, which follow the description in its broadcast.
std::vector<Bytes> vectors_of(const Query& query);
std::vector<Bytes> coefficient_frames(const Query& query);

// Both readers throw unless the frames make a query that is safe to answer over this data.
// `read_query` gives the columns coefficients of 0.
std::pair<Query, Instructions> read_query(std::span<const Bytes> frames,
                                          const data::Manifest& manifest);
void read_coefficients(std::span<const Bytes> frames, Query& query);

// If there are `positions`, the sums are those of a query that ActiveFeatures restricted from
// `size` coefficients.
wire::Totals to_totals(Sums& sums, std::span<const int64_t> positions = {}, int64_t size = 0);
// The totals have been checked against the shape of `sums`.
void add_totals(const wire::Totals& totals, Sums& sums);

}  // namespace glmfeed::trainer
