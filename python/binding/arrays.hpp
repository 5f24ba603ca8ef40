// NumPy's arrays as the core's, and back.
#pragma once

#include "producer/storage/memory.hpp"
#include "python/binding/binding.hpp"

namespace glmfeed::python {

// A view of the items that _data.py makes, which must outlive the result. Null if there are none.
std::shared_ptr<const producer::Memory> memory_of(const nb::dict& items);

// Copies named dense and CSR items of one length.
producer::MadeRows rows_of(const nb::dict& items);

// A writable view, which keeps the values alive.
nb::object view_of(const std::shared_ptr<void>& values, data::DType dtype,
                   const api::Counts& shape);
// For a CSR matrix: views of its values, indices and offsets, and then its width.
nb::object view_of(const api::Array& array);

}  // namespace glmfeed::python
