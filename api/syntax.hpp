// The kinds of values that fields take, each with its range.
#pragma once

#include <fmt/ranges.h>

#include "api/field.hpp"
#include "base/bytes.hpp"
#include "base/names.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::api::syntax {

Syntax count(int64_t least, int64_t most = max_count);
Syntax seed();
Syntax size(int64_t least);
Syntax duration();
Syntax real(std::string placeholder, std::string_view range, bool (*is_valid)(double));
Syntax positive(std::string placeholder);
Syntax non_negative(std::string placeholder);
Syntax share(std::string placeholder);  // From 0 to 1.
// One of some words, which help does not list.
Syntax word(std::string placeholder, std::string expected, Texts words);
Syntax choice(const Texts& names);
Syntax link();
Syntax delimiter();
Syntax output_penalty();
Syntax penalty_factor();
Syntax bounds();
Syntax shard();
Syntax steps();

template <class Enum>
Syntax choice() {
  return choice(all_names<Enum>());
}

std::optional<std::pair<std::string, int64_t>> parse_steps(const std::string& text);
std::optional<OutputPenalties::value_type> parse_output_penalty(const std::string& text);
std::optional<trainer::PenaltyFactor> parse_penalty_factor(const std::string& text);
std::optional<trainer::Bounds> parse_bounds(const std::string& text);
// Both 0/N to N-1/N and 1/N to N/N name all shards.
std::optional<trainer::SearchShard> parse_shard(const std::string& text);

// The value of a choice that has been checked.
template <class Enum>
std::optional<Enum> chosen(const Text& name) {
  return name ? from_name<Enum>(*name) : std::nullopt;
}

}  // namespace glmfeed::api::syntax
