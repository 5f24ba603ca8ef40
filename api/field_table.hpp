// The table of fields. Flags, Python's keywords, a grid's axes and the identity of checkpoints and
// searches all come from it. The fields point into the spec, which must outlive them.
#pragma once

#include "api/field.hpp"

namespace glmfeed::api {

constexpr std::string_view spike_group = "Spikes";
constexpr std::string_view stochastic_group = "Stochastic solvers";

FieldList fields_of(DataSpec& spec);
FieldList fields_of(FitSpec& spec);
FieldList fields_of(TuneSpec& spec);
FieldList fields_of(PredictSpec& spec);
FieldList fields_of(ProfileSpec& spec);
FieldList fields_of(InspectSpec& spec);
FieldList fields_of(StreamSpec& spec);
FieldList fields_of(ServeSpec& spec);

// A copy with its defaults filled in. Throws as `check_fields` does.
template <class Spec>
Spec completed(Spec spec) {
  const FieldList fields = fields_of(spec);
  check_fields(fields);
  fill_defaults(fields);
  return spec;
}

}  // namespace glmfeed::api
