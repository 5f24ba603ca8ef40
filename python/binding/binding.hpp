// The parts of the extension module.
#pragma once

#include "api/field_table.hpp"
#include "api/glmfeed.hpp"
#include "python/binding/gil.hpp"

namespace glmfeed::python {

namespace nb = nanobind;

void bind_commands(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_server(nb::module_& module);

// Paths and names are bytes, which need not be UTF-8.
nb::str text_of(std::string_view bytes);

// `values` has a list of bytes for each field that is given.
void set_fields(const api::Fields& fields, const nb::dict& values);

template <class Spec>
Spec spec_of(const nb::dict& values) {
  Spec spec;
  set_fields(api::fields_of(spec), values);
  return spec;
}

}  // namespace glmfeed::python
