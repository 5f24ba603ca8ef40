#include "data/rows.hpp"

#include <algorithm>

namespace glmfeed::data {
namespace {

Tensor gather_tensor(std::span<const RowOf> rows, size_t tensor) {
  const Tensor& like = rows[0].block->tensors[tensor];
  std::vector<int64_t> starts(rows.size());
  std::vector<int64_t> offsets(rows.size() + 1);
  for (size_t i = 0; i < rows.size(); ++i) {
    const Tensor& from = rows[i].block->tensors[tensor];
    starts[i] = from.row_start(rows[i].row);
    offsets[i + 1] = offsets[i] + from.row_start(rows[i].row + 1) - starts[i];
  }
  const auto gather = [&](Bytes Tensor::*part, int64_t item_bytes) {
    const auto source = [&](size_t i) {
      return (rows[i].block->tensors[tensor].*part).data() + starts[i] * item_bytes;
    };
    const Buffer out(offsets.back() * item_bytes);
    for (size_t i = 0; i < rows.size(); ++i) {
      __builtin_prefetch(source(std::min(i + 8, rows.size() - 1)));
      std::copy_n(source(i), (offsets[i + 1] - offsets[i]) * item_bytes,
                  out.data() + offsets[i] * item_bytes);
    }
    return out.share();
  };
  Bytes values = gather(&Tensor::values, size_of(like.dtype));
  if (like.layout == Layout::dense) {
    return Tensor::dense(like.dtype, std::ssize(rows), like.columns, std::move(values));
  }
  Bytes indices = gather(&Tensor::indices, sizeof(int32_t));
  return Tensor::csr(like.dtype, like.columns, std::move(values), std::move(indices),
                     Bytes::adopt(std::move(offsets)));
}

Bytes join_bytes(std::vector<Bytes> parts) {
  int64_t size = 0;
  bool is_run = true;
  for (const Bytes& part : parts) {
    is_run = is_run && part.data() == parts[0].data() + size;
    size += part.size();
  }
  if (const std::byte* first = parts[0].data(); is_run) {
    return {std::make_shared<std::vector<Bytes>>(std::move(parts)), first, size};
  }
  const Buffer out(size);
  std::byte* end = out.data();
  for (const Bytes& part : parts) end = std::copy_n(part.data(), part.size(), end);
  return out.share();
}

Tensor join_tensor(const std::vector<Block>& blocks, size_t tensor) {
  Tensor joined = blocks[0].tensors[tensor];
  joined.rows = 0;
  std::vector<Bytes> values;
  std::vector<Bytes> indices;
  std::vector<int64_t> offsets{0};
  for (const Block& block : blocks) {
    const Tensor& part = block.tensors[tensor];
    joined.rows += part.rows;
    values.push_back(part.values);
    indices.push_back(part.indices);
    for (int64_t row = 0, before = offsets.back(); part.layout == Layout::csr && row < part.rows;) {
      offsets.push_back(before + part.row_start(++row));
    }
  }
  joined.values = join_bytes(std::move(values));
  if (joined.layout == Layout::dense) return joined;
  joined.indices = join_bytes(std::move(indices));
  joined.offsets = Bytes::adopt(std::move(offsets));
  return joined;
}

}  // namespace

Tensor cut_rows(const Tensor& tensor, int64_t first, int64_t rows, int64_t lags) {
  const bool is_events = tensor.layout == Layout::events;
  const int64_t begin = tensor.row_start(is_events ? first - lags : first);
  const int64_t count = tensor.row_start(first + rows) - begin;
  const auto part = [&](const Bytes& all, int64_t item_bytes) {
    const Bytes own = all.slice(begin * item_bytes, count * item_bytes);
    return is_events ? Bytes::adopt(std::vector(own.data(), own.data() + own.size())) : own;
  };
  Tensor cut{tensor.dtype, tensor.layout, rows, tensor.columns};
  cut.values = part(tensor.values, size_of(tensor.dtype));
  if (tensor.layout == Layout::dense) return cut;
  const auto all = tensor.offsets.as<int64_t>();
  const auto own = is_events ? all.subspan(begin, count) : all.subspan(first, rows + 1);
  std::vector<int64_t> offsets(own.begin(), own.end());
  for (int64_t& offset : offsets) offset -= is_events ? first : begin;
  cut.indices = part(tensor.indices, sizeof(int32_t));
  cut.offsets = Bytes::adopt(std::move(offsets));
  return cut;
}

void add_in_blocks(const Block& rows, Batch& batch) {
  int64_t bytes = 0;
  for (const Tensor& tensor : rows.tensors) bytes += tensor.bytes();
  const int64_t most = rows_per_block(bytes / std::max<int64_t>(1, rows.rows));
  for (int64_t first = 0; first < rows.rows; first += most) {
    batch.blocks.push_back(
        cut_rows(batch.schema, {&rows, first}, std::min(most, rows.rows - first), 0));
  }
}

void join_blocks(Batch& batch) {
  if (batch.blocks.size() < 2) return;
  Block block{batch.rows(), {}};
  for (size_t t = 0; t < batch.schema.size(); ++t)
    block.tensors.push_back(join_tensor(batch.blocks, t));
  batch.blocks = {std::move(block)};
}

Block gather_rows(std::span<const RowOf> rows) {
  Block block{std::ssize(rows), {}};
  for (size_t tensor = 0; tensor < rows[0].block->tensors.size(); ++tensor) {
    block.tensors.push_back(gather_tensor(rows, tensor));
  }
  return block;
}

void append_rows(Batch& batch, std::span<const RowOf> rows, int64_t row_bytes) {
  const int64_t block_rows = rows_per_block(row_bytes);
  for (int64_t done = 0; done < std::ssize(rows); done += block_rows) {
    batch.blocks.push_back(
        gather_rows(rows.subspan(done, std::min(block_rows, std::ssize(rows) - done))));
  }
}

Block cut_rows(const Schema& schema, RowOf first, int64_t rows, int64_t lags) {
  Block block{rows, {}};
  for (size_t t = 0; t < schema.size(); ++t) {
    block.tensors.push_back(cut_rows(first.block->tensors[t], first.row, rows,
                                     schema[t].name == features_name ? lags : 0));
  }
  return block;
}

}  // namespace glmfeed::data
