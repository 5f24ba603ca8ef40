#include "trainer/backend/cuda/packing.hpp"

#include <algorithm>
#include <utility>

#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::trainer::cuda {
namespace {

constexpr int64_t word_bytes = 8;
constexpr int64_t max_chunk_rows = 16384;  // A strategy keeps three values for each row and column.

struct Shape {
  const data::Batch& batch;
  int x = data::find_tensor(batch.schema, data::features_name);
  int y = data::find_tensor(batch.schema, data::targets_name);
  int64_t rows = batch.rows();
  int64_t features = batch.schema.at(x).columns();
  bool has_row_terms =
      std::ranges::any_of(batch.schema, data::is_row_term, &data::TensorType::name);
  int64_t outputs = batch.schema.at(y).columns() + (has_row_terms ? 2 : 0);
  Form form = batch.schema[x].layout == data::Layout::events ? Form::events
              : batch.schema[x].layout == data::Layout::csr  ? Form::sparse
              : data::fits_float32(batch.schema[x].dtype)    ? Form::float32
                                                             : Form::float64;
};

// Centring and the intercept add values to every row.
int64_t most_sparse_values(const Shape& shape, const SparseCentre& centre) {
  int64_t count = shape.rows * (1 + centre.shifted_columns());
  for (const data::Block& block : shape.batch.blocks) count += block.tensors[shape.x].value_count();
  return count;
}

template <class T>
int64_t aligned_size_of(const std::vector<T>& values) {
  return aligned_size(static_cast<int64_t>(std::span(values).size_bytes()));
}

BatchExtent event_extent(const data::Batch& batch, const Shape& shape,
                         const design::Term& history) {
  // A batch of idle rows still needs an address.
  BatchExtent extent{Form::events, aligned_size(1), 0, shape.outputs};
  for (const data::Block& block : batch.blocks) {
    const design::BlockView view(batch.schema, block);
    const int64_t covariates = view.covariates == nullptr ? 0 : view.covariates->columns;
    const EventRows rows(view, history, max_chunk_rows);
    for (const EventChunk& chunk : rows.chunks) {
      extent.rows = std::max(extent.rows, chunk.rows);
      extent.bytes += 2 * aligned_size_of(chunk.traces) + aligned_size_of(chunk.source_starts) +
                      aligned_size_of(chunk.spikes) +
                      aligned_size(chunk.rows * covariates * word_bytes);
    }
  }
  return extent;
}

void join(const data::Batch& batch, int tensor, double* out) {
  for (const data::Block& block : batch.blocks) {
    const data::Tensor& part = block.tensors[tensor];
    data::to_float64(part.dtype, part.values.data(),
                     {out, static_cast<size_t>(part.value_count())});
    out += part.value_count();
  }
}

void join(const data::Batch& batch, int tensor, float* out) {
  for (const data::Block& block : batch.blocks) {
    const data::Tensor& part = block.tensors[tensor];
    out = part.dtype == data::DType::float32
              ? std::ranges::copy(part.values.as<float>(), out).out
              : std::ranges::copy(part.float64_values().as<double>(), out).out;
  }
}

void join_with_row_terms(const data::Batch& batch, double* out) {
  for (const data::Block& block : batch.blocks) {
    const design::BlockView view(batch.schema, block);
    const Bytes weights = view.row_weights();
    const Bytes offsets = view.row_offsets();
    for (int64_t row = 0; row < block.rows; ++row) {
      view.y->read_row(row, {out, static_cast<size_t>(view.y->columns)});
      out += view.y->columns;
      *out++ = weights.size() > 0 ? weights.as<double>()[row] : 1;
      *out++ = offsets.size() > 0 ? offsets.as<double>()[row] : 0;
    }
  }
}

// Hands out one array after another.
struct Cursor {
  // Returns the array on the host, and points `on_device` to its twin.
  template <class T>
  T* take(int64_t count, const T*& on_device) {
    on_device = reinterpret_cast<const T*>(device + used);
    const int64_t end = used + aligned_size(count * static_cast<int64_t>(sizeof(T)));
    return reinterpret_cast<T*>(host + std::exchange(used, end));
  }
  template <class T>
  void put(const std::vector<T>& values, const T*& on_device) {
    std::ranges::copy(values, take(std::ssize(values), on_device));
  }

  std::byte* host;
  const std::byte* device;
  int64_t used = 0;
};

void pack_events(const data::Batch& batch, const design::Term& history, Cursor& cursor,
                 DeviceBatch& packed) {
  for (const data::Block& block : batch.blocks) {
    const design::BlockView view(batch.schema, block);
    const EventRows rows(view, history, max_chunk_rows);
    packed.idle_rows += rows.idle_rows;
    for (const EventChunk& chunk : rows.chunks) {
      DeviceEvents& out = packed.chunks.emplace_back(
          DeviceEvents{chunk.rows, std::ssize(chunk.traces), std::ssize(chunk.spikes)});
      cursor.put(chunk.traces, out.traces);
      cursor.put(chunk.by_source, out.by_source);
      cursor.put(chunk.source_starts, out.source_starts);
      cursor.put(chunk.spikes, out.spikes);
      if (view.covariates == nullptr) continue;
      const data::Tensor& covariates = *view.covariates;
      const int64_t count = chunk.rows * covariates.columns;
      const int64_t skipped =
          covariates.row_start(chunk.first_row) * data::size_of(covariates.dtype);
      data::to_float64(covariates.dtype, covariates.values.data() + skipped,
                       {cursor.take(count, out.covariates), static_cast<size_t>(count)});
    }
  }
}

void pack_sparse(const data::Batch& batch, const SparseCentre& centre, Cursor& cursor,
                 DeviceBatch& packed, std::vector<int64_t>& column_ends) {
  const Shape shape{batch};
  const int64_t most = most_sparse_values(shape, centre);
  DeviceCsr& z = packed.z = {shape.rows, shape.features + 1};
  int64_t* offsets = cursor.take(shape.rows + 1, z.offsets);
  int64_t* indices = cursor.take(most, z.indices);
  double* values = cursor.take(most, z.values);
  int64_t* stored = cursor.take(std::min(most, z.columns), packed.stored);
  DeviceCsr& transpose = packed.transpose = {0, shape.rows};
  column_ends.resize(z.columns);

  const auto put = [&](int64_t column, double value) {
    if (column_ends[column]++ == 0) stored[transpose.rows++] = column;
    indices[z.count] = column;
    values[z.count++] = value;
  };
  int64_t rows_done = 0;
  offsets[0] = 0;
  for (const data::Block& block : batch.blocks) {
    const data::Tensor x = centre.subtract_from(block.tensors[shape.x]);
    for (int64_t row = 0; row < x.rows; ++row) {
      put(0, 1);
      for (int64_t k = x.row_start(row); k < x.row_start(row + 1); ++k) {
        put(x.indices.as<int32_t>()[k] + 1, x.values.as<double>()[k]);
      }
      offsets[++rows_done] = z.count;
    }
  }

  // A counting sort: each column's count turns into the place of its next value.
  transpose.count = z.count;
  int64_t* starts = cursor.take(transpose.rows + 1, transpose.offsets);
  int64_t* rows = cursor.take(z.count, transpose.indices);
  double* by_column = cursor.take(z.count, transpose.values);
  starts[0] = 0;
  for (int64_t i = 0; i < transpose.rows; ++i) {
    starts[i + 1] = starts[i] + std::exchange(column_ends[stored[i]], starts[i]);
  }
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t k = offsets[row]; k < offsets[row + 1]; ++k) {
      const int64_t place = column_ends[indices[k]]++;
      rows[place] = row;
      by_column[place] = values[k];
    }
  }
  for (int64_t i = 0; i < transpose.rows; ++i) column_ends[stored[i]] = 0;
}

}  // namespace

BatchExtent packed_extent(const data::Batch& batch, const PackingRules& rules) {
  const Shape shape{batch};
  if (shape.form == Form::events) return event_extent(batch, shape, *rules.design.history());
  const auto words = [](int64_t count) { return aligned_size(count * word_bytes); };
  BatchExtent extent{shape.form, words(shape.rows * shape.outputs), shape.rows, shape.outputs};
  if (shape.form != Form::sparse) {
    extent.bytes += aligned_size(shape.rows * shape.features *
                                 (shape.form == Form::float32 ? word_bytes / 2 : word_bytes));
    return extent;
  }
  const int64_t count = extent.sparse_values = most_sparse_values(shape, rules.sparse_centre);
  extent.bytes +=
      words(shape.rows + 1) + 4 * words(count) + 2 * words(std::min(count, shape.features + 1) + 1);
  return extent;
}

DeviceBatch pack(const data::Batch& batch, const PackingRules& rules, std::byte* host,
                 const std::byte* device, std::vector<int64_t>& column_ends) {
  const Shape shape{batch};
  Cursor cursor{host, device};
  DeviceBatch packed{shape.form, shape.rows, 0, shape.outputs, nullptr, shape.has_row_terms};
  for (const data::Block& block : batch.blocks) {
    packed.weight += design::BlockView(batch.schema, block).total_weight();
  }
  if (shape.form != Form::events) {
    double* const y = cursor.take(shape.rows * shape.outputs, packed.y);
    shape.has_row_terms ? join_with_row_terms(batch, y) : join(batch, shape.y, y);
  }
  const auto pack_dense = [&](const auto* on_device) {
    join(batch, shape.x, cursor.take(shape.rows * shape.features, on_device));
    packed.x = on_device;
  };
  if (shape.form == Form::float32) pack_dense(static_cast<const float*>(nullptr));
  if (shape.form == Form::float64) pack_dense(static_cast<const double*>(nullptr));
  if (shape.form == Form::sparse)
    pack_sparse(batch, rules.sparse_centre, cursor, packed, column_ends);
  if (shape.form == Form::events) pack_events(batch, *rules.design.history(), cursor, packed);
  packed.bytes = cursor.used;
  return packed;
}

}  // namespace glmfeed::trainer::cuda
