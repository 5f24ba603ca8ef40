#include "trainer/feed/indexer.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace glmfeed::trainer {
namespace {

// Text is cut into ranges of bytes, and a table of typed columns into ranges of rows that are
// decoded together.
std::vector<wire::TextChunk> first_chunks(const data::Manifest& manifest, int64_t chunk_bytes) {
  constexpr int64_t chunk_rows = int64_t{1} << 22U;
  std::vector<wire::TextChunk> chunks;
  const auto cut = [&](int64_t file, int64_t first, int64_t end, int64_t step) {
    for (int64_t begin = first; begin < end; begin += step)
      chunks.push_back(
          {file, begin, std::min(begin + step, end), !manifest.text || begin == first});
  };
  for (int64_t file = 0; file < std::ssize(manifest.files); ++file) {
    const data::FileEntry& entry = manifest.files[file];
    if (manifest.text) {
      cut(file, entry.text_begin, entry.rows_end(), entry.packed ? max_count : chunk_bytes);
    } else if (manifest.spans.empty()) {
      cut(file, 0, entry.rows, chunk_rows);
    }
  }
  if (manifest.text) return chunks;
  for (const data::TextSpan& span : manifest.spans)
    chunks.push_back({span.file, span.begin, span.end, true});
  return chunks;
}

Error misfit_error(const data::FileEntry& file) {
  return run_error("{}: a producer's index does not fit the file", file.path);
}

}  // namespace

Indexer::Indexer(data::Manifest manifest, const data::Dataset& dataset, int64_t chunk_bytes)
    : manifest_(std::move(manifest)),
      drops_missing_(dataset.missing != data::Missing::keep),
      batch_bytes_(dataset.batch_bytes),
      batch_rows_(manifest_.schema[0].layout == data::Layout::csr
                      ? dataset.batch_rows
                      : manifest_.dense_batch_rows(dataset)) {
  for (const wire::TextChunk& chunk : first_chunks(manifest_, chunk_bytes))
    pending_.push_back({chunk});
  for (data::Input& input : manifest_.inputs) {
    if (!input.is_open()) continue;
    mergers_.emplace_back(input, manifest_.files[0].path, dataset.for_inspection);
  }
}

std::vector<wire::TextChunk> Indexer::next_round() {
  std::vector<wire::TextChunk> chunks;
  int64_t file = file_;
  std::optional<int64_t> end = offset_;  // Where the previous chunk ends, if that is known.
  for (Pending& pending : pending_) {
    auto& [chunk, index, own_end] = pending;
    if (std::exchange(file, chunk.file) != chunk.file) end = chunk.begin;
    if (index && end >= chunk.end) continue;
    if (index && end && index->begin.value_or(*end) != *end) {
      chunk = {chunk.file, std::max(*end, manifest_.files[file].text_begin), chunk.end, true};
      index.reset();
    }
    end = index ? own_end : std::nullopt;
    if (index) continue;
    chunks.push_back(chunk);
    round_.push_back(&pending);
  }
  return chunks;
}

void Indexer::add(wire::TextIndex index) {
  Pending& pending = *round_.at(0);
  round_.pop_front();
  const wire::TextChunk& chunk = pending.chunk;
  const int64_t begin = index.begin.value_or(chunk.begin);
  int64_t end = begin;
  const auto fits = [&](const wire::TextSegment& segment) {
    return segment.bytes >= 0 && segment.bytes <= max_count && (end += segment.bytes) <= max_count;
  };
  if (begin < chunk.begin || begin > (chunk.exact ? chunk.begin : max_count) ||
      !std::ranges::all_of(index.segments, fits) || index.tallies.size() != mergers_.size() ||
      (end < chunk.end && index.begin && index.fault.empty() && chunk.end < max_count)) {
    throw misfit_error(manifest_.files[chunk.file]);
  }
  // An error may come from a wrong guess, and then says nothing about where the next chunk starts.
  pending.end = index.begin && index.fault.empty() ? std::optional(end) : std::nullopt;
  pending.index = std::move(index);
  while (!pending_.empty() && try_accept(pending_.front())) pending_.pop_front();
}

bool Indexer::try_accept(const Pending& pending) {
  if (!pending.index) return false;
  const wire::TextIndex& index = *pending.index;
  if (!manifest_.text) {
    for (size_t i = 0; i < mergers_.size(); ++i) mergers_[i].add(index.tallies[i]);
    return true;
  }
  if (pending.chunk.file != file_) {
    file_ = pending.chunk.file;
    offset_ = manifest_.files[file_].text_begin;
    line_ = manifest_.files[file_].first_line;
    span_open_ = false;
  }
  if (offset_ >= pending.chunk.end) return true;  // The chunk lies within one row.
  if (index.begin.value_or(offset_) != offset_) return false;
  for (const wire::TextSegment& segment : index.segments) add(segment);
  data::FileEntry& file = manifest_.files[file_];
  if (!index.fault.empty()) {
    throw input_error("{}:{}: {}", file.path, line_, printable(index.fault, 400));
  }
  if (file.packed) file.unpacked_bytes = std::max(file.unpacked_bytes, offset_);
  for (const std::string& warning : index.warnings) add_warning(printable(warning, 1000));
  manifest_.empty_rows += std::clamp<int64_t>(index.empty_rows, 0, offset_);
  for (data::TensorType& type : manifest_.schema) {
    if (type.layout != data::Layout::csr) continue;
    type.row_shape[0] = std::max(type.row_shape[0], index.sparse_columns);
  }
  for (size_t i = 0; i < mergers_.size(); ++i) mergers_[i].add(index.tallies[i]);
  return true;
}

// Many chunks and files may give the same warning.
void Indexer::add_warning(std::string warning) {
  constexpr size_t most_warnings = 10;
  std::vector<std::string>& all = manifest_.warnings;
  if (all.size() < most_warnings && std::ranges::count(all, warning) == 0) {
    all.push_back(std::move(warning));
  }
}

void Indexer::add(const wire::TextSegment& segment) {
  data::FileEntry& file = manifest_.files[file_];
  if (segment.rows < 0 || segment.lines < segment.rows || segment.bytes < segment.lines ||
      (!file.packed && segment.bytes > file.bytes - offset_) || segment.sparse_values < 0 ||
      segment.sparse_values > segment.bytes) {
    throw misfit_error(file);
  }
  for (int64_t used = 0; used < segment.rows;) {
    if (!span_open_) {
      manifest_.spans.push_back({file_, offset_, offset_, line_, used, 0});
      span_values_ = 0;
    }
    data::TextSpan& span = manifest_.spans.back();
    const int64_t left = segment.rows - used;
    const int64_t rows = batch_rows_ > 0 ? std::min(left, batch_rows_ - span.rows) : left;
    used += rows;
    span.rows += rows;
    span.end = offset_ + segment.bytes;
    span_values_ += segment.sparse_values;
    span_open_ = batch_rows_ > 0 ? span.rows < batch_rows_
                                 : manifest_.bytes_of(span.rows, span_values_) < batch_bytes_;
  }
  offset_ += segment.bytes;
  line_ += segment.lines;
  file.rows += segment.rows;
  manifest_.sparse_values += segment.sparse_values;
}

data::Manifest Indexer::finish() && {
  // Id columns, which an inspection describes but does not read.
  std::unordered_set<std::string> ids;
  for (LevelMerger& merger : mergers_) {
    if (drops_missing_ && manifest_.rows() > 0) merger.refuse_if_empty();
    if (auto warning = merger.settle()) manifest_.warnings.push_back(std::move(*warning));
    if (const auto& note = merger.id_note()) {
      manifest_.notes.push_back(*note);
      ids.insert(merger.name());
    }
  }
  std::erase_if(manifest_.inputs,
                [&](const data::Input& input) { return ids.contains(input.name); });
  if (!mergers_.empty()) manifest_.lay_out_table();
  // One producer should unpack a small file. For a large one, sharing out the parsing matters more.
  constexpr int64_t small_bytes = 64 * mebibyte;
  for (data::FileEntry& file : manifest_.files) {
    if (file.packed && file.unpacked_bytes <= small_bytes && manifest_.files.size() > 1) {
      file.chunk_rows = file.rows;
    }
  }
  return std::move(manifest_);
}

}  // namespace glmfeed::trainer
