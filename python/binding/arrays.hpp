// NumPy's arrays as the core's, and back.
#pragma once

#include "producer/storage/memory.hpp"
#include "python/binding/binding.hpp"

namespace glmfeed::python {

// Of the items that _data.py makes, which must outlive the result. Null if there are none.
std::shared_ptr<const producer::Memory> memory_of(const nb::dict& items);

// Copies named dense and CSR items of one length.
producer::MadeRows rows_of(const nb::dict& items);

// A writable view, or for a CSR tensor those of its values, indices and offsets.
nb::object view_of(const data::Tensor& tensor, const std::vector<int64_t>& row_shape);

}  // namespace glmfeed::python
