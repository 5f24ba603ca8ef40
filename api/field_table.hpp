// The table of fields. Flags, Python's keywords, a grid's axes and the identity of checkpoints and
// searches all come from it. The fields point into the spec, which must outlive them.
#pragma once

#include "api/field.hpp"

namespace glmfeed::api {

constexpr std::string_view spike_group = "Spikes";
constexpr std::string_view stochastic_group = "Stochastic solvers";

Fields fields_of(DataSpec& spec);
Fields fields_of(FitSpec& spec);
Fields fields_of(TuneSpec& spec);
Fields fields_of(PredictSpec& spec);
Fields fields_of(ProfileSpec& spec);
Fields fields_of(InspectSpec& spec);
Fields fields_of(StreamSpec& spec);
Fields fields_of(ServeSpec& spec);

// A copy with its defaults filled in. Throws as `check_fields` does.
template <class Spec>
Spec completed(Spec spec) {
  const Fields fields = fields_of(spec);
  check_fields(fields);
  fill_defaults(fields);
  return spec;
}

}  // namespace glmfeed::api
