#include "api/syntax.hpp"

#include "base/text.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "trainer/family/family.hpp"

namespace glmfeed::api::syntax {
namespace {

template <class Number>
Text text_if(bool is_valid, const std::optional<Number>& number) {
  return is_valid && number ? Text(fmt::format("{}", *number)) : std::nullopt;
}

}  // namespace

Syntax count(int64_t least, int64_t most) {
  const std::string top = most < int64_t{1} << 32U ? fmt::format(" to {}", most) : "";
  return {"N", ValueKind::count, fmt::format("a whole number from {}{}", least, top),
          [=](const std::string& given) {
            const Count number = parse_count(given);
            return text_if(number >= least && number <= most, number);
          }};
}

// Unlike other counts, a seed may well be too large, so its refusal states the limit.
Syntax seed() {
  Syntax syntax = count(0);
  syntax.expected += fmt::format(" to {}", max_count);
  return syntax;
}

Syntax size(int64_t least) {
  const std::string bound = least > 1 ? ", and at least " + format_size(least) : "";
  return {"SIZE", ValueKind::count, "a size such as 8MiB" + bound, [=](const std::string& given) {
            const Count bytes = parse_size(given);
            return text_if(bytes >= least, bytes);
          }};
}

// At 15 digits, the rounding of a product with the unit is gone, so 9ms and 0.009 are one value.
Syntax duration() {
  return {"DURATION", ValueKind::duration, "a duration such as 30s or 5ms",
          [](const std::string& given) {
            const Real time = parse_duration(given);
            return time ? Text(fmt::format("{:.15g}", *time)) : std::nullopt;
          }};
}

Syntax real(std::string placeholder, std::string_view range, bool (*is_valid)(double)) {
  return {std::move(placeholder), ValueKind::real, fmt::format("a number {}", range),
          [=](const std::string& given) {
            const Real number = parse_real(given);
            return text_if(number && is_valid(*number), number);
          }};
}

Syntax positive(std::string placeholder) {
  return real(std::move(placeholder), "above 0", [](double value) { return value > 0; });
}

Syntax non_negative(std::string placeholder) {
  return real(std::move(placeholder), "from 0", [](double value) { return value >= 0; });
}

Syntax word(std::string placeholder, std::string expected, Texts words) {
  return {std::move(placeholder), ValueKind::word, std::move(expected),
          [words = std::move(words)](const std::string& given) {
            return std::ranges::count(words, given) > 0 ? Text(given) : std::nullopt;
          }};
}

Syntax choice(const Texts& names) {
  const std::string listed = fmt::format("{}", fmt::join(names, ", "));
  Syntax syntax = word("NAME", "one of " + listed, names);
  syntax.choices = listed;
  return syntax;
}

Syntax link() {
  Syntax syntax = choice<trainer::Link>();
  syntax.normalize = [named = syntax.normalize](const std::string& given) {
    return named(given == "exp" ? "log" : given);
  };
  return syntax;
}

Syntax delimiter() {
  Syntax syntax =
      word("CHAR", "tab, space or one of , ; | : ^ ~", {"\t", " ", ",", ";", "|", ":", "^", "~"});
  syntax.normalize = [mark = syntax.normalize](const std::string& given) {
    if (given == "space") return mark(" ");
    return mark(given == "tab" || given == "\\t" ? "\t" : given);
  };
  return syntax;
}

Syntax share(std::string placeholder) {
  return real(std::move(placeholder), "from 0 to 1",
              [](double own) { return own >= 0 && own <= 1; });
}

Syntax steps() {
  return {"DIM=N[,DIM=N]", ValueKind::word, "a dimension and a whole number from 1, such as time=4",
          [](const std::string& given) { return parse_steps(given) ? Text(given) : std::nullopt; }};
}

std::optional<std::pair<std::string, int64_t>> parse_steps(const std::string& text) {
  const size_t mark = text.rfind('=');
  if (mark == 0 || mark == std::string::npos) return std::nullopt;
  const int64_t steps = parse_count(text.substr(mark + 1)).value_or(0);
  if (steps < 1 || steps > max_count) return std::nullopt;
  return std::pair{text.substr(0, mark), steps};
}

Syntax output_penalty() {
  return {"OUTPUT=A,R", ValueKind::word, "OUTPUT=ALPHA,L1_RATIO, such as 7=0.01,0",
          [](const std::string& given) {
            return parse_output_penalty(given) ? Text(given) : std::nullopt;
          }};
}

std::optional<OutputPenalties::value_type> parse_output_penalty(const std::string& text) {
  const size_t mark = text.rfind('=');
  const size_t comma = text.find(',', mark);
  if (comma == std::string::npos) return std::nullopt;
  const double alpha = parse_real(text.substr(mark + 1, comma - mark - 1)).value_or(-1);
  const double ratio = parse_real(text.substr(comma + 1)).value_or(-1);
  if (!(alpha >= 0 && ratio >= 0 && ratio <= 1)) return std::nullopt;
  return OutputPenalties::value_type{text.substr(0, mark), {alpha, ratio}};
}

// Factors and bounds are normalized, so that a checkpoint matches however they were written.
Syntax penalty_factor() {
  return {"NAME=F", ValueKind::word, "NAME=FACTOR with a factor of 0 or more, such as age=0",
          [](const std::string& given) -> Text {
            const auto own = parse_penalty_factor(given);
            return own ? Text(fmt::format("{}={}", own->name, own->factor)) : std::nullopt;
          }};
}

Syntax bounds() {
  return {"NAME=LOW..HIGH", ValueKind::word,
          "NAME=LOW..HIGH in rising order, such as price=..0 or age=0..1",
          [](const std::string& given) -> Text {
            const auto own = parse_bounds(given);
            return own ? Text(fmt::format("{}={}..{}", own->name, own->low, own->high))
                       : std::nullopt;
          }};
}

std::optional<trainer::PenaltyFactor> parse_penalty_factor(const std::string& text) {
  const size_t mark = text.rfind('=');
  const Real factor = mark == std::string::npos ? Real() : parse_real(text.substr(mark + 1));
  if (mark == 0 || !(factor >= 0.0)) return std::nullopt;
  return trainer::PenaltyFactor{text.substr(0, mark), factor.value_or(1)};
}

std::optional<trainer::Bounds> parse_bounds(const std::string& text) {
  const size_t mark = text.rfind('=');
  const size_t dots = text.find("..", mark);
  // 0...5 could end at .5 or at 5.
  if (mark == 0 || dots == std::string::npos || text.find("...", mark) != std::string::npos)
    return std::nullopt;
  const auto end = [](const std::string& own, double open) {
    return own.empty() || lower_case(own) == fmt::format("{}", open) ? Real(open) : parse_real(own);
  };
  const Real low = end(text.substr(mark + 1, dots - mark - 1), -HUGE_VAL);
  const Real high = end(text.substr(dots + 2), HUGE_VAL);
  if (!low || !high || *low > *high) return std::nullopt;
  return trainer::Bounds{text.substr(0, mark), *low, *high};
}

Syntax shard() {
  return {"I/N", ValueKind::word, "I/N, such as 0/4",
          [](const std::string& given) { return parse_shard(given) ? Text(given) : std::nullopt; }};
}

std::optional<trainer::SearchShard> parse_shard(const std::string& text) {
  const size_t slash = text.find('/');
  const int64_t index = parse_count(text.substr(0, slash)).value_or(-1);
  const int64_t shards =
      slash == std::string::npos ? 0 : parse_count(text.substr(slash + 1)).value_or(0);
  if (index < 0 || index > shards || shards < 1 || shards > trainer::max_trials)
    return std::nullopt;
  return trainer::SearchShard{index % shards, shards};
}

}  // namespace glmfeed::api::syntax
