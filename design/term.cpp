#include "design/term.hpp"

#include <fmt/format.h>

namespace glmfeed::design {

Term Term::of_input(const data::Input& input, bool keep_all_levels) {
  if (!input.is_coded()) return {.size = 1, .name = input.name, .feature_names = {input.name}};
  Term term{.kind = TermKind::category,
            .levels = static_cast<int32_t>(input.levels.size()),
            .name = input.name};
  for (size_t level = keep_all_levels ? 0 : 1; level < input.levels.size(); ++level) {
    term.feature_names.push_back(fmt::format("{}={}", input.name, input.levels[level]));
  }
  term.size = term.group_size = std::ssize(term.feature_names);
  return term;
}

Term Term::history(const data::Basis& basis, int64_t sources) {
  return {.kind = TermKind::history,
          .size = sources * basis.functions,
          .group_size = basis.functions,
          .name = "history",
          .basis = basis};
}

}  // namespace glmfeed::design
