#include "producer/formats/text/text_file.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "producer/formats/text/unpacker.hpp"

namespace glmfeed::producer {

TextFile::TextFile(File file) : file_(std::move(file)) {
  if (auto stream = open_unpacked(file_)) {
    unpacker_ = std::make_unique<Unpacker>(file_, std::move(stream));
  }
  const Bytes head = read(0, 4 * kibibyte);
  if (head.text().find('\0') != std::string_view::npos) {
    throw input_error("{}: the file is not text in UTF-8, UTF-16 or Windows-1252", name());
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (head.text().starts_with(byte_order_mark)) begin_ = std::ssize(byte_order_mark);
}

TextFile::~TextFile() = default;

data::FileEntry TextFile::entry() const {
  return {
      .path = name(), .bytes = file_.size(), .text_begin = begin_, .packed = unpacker_ != nullptr};
}

Bytes TextFile::read(int64_t begin, int64_t size) const {
  return unpacker_ ? unpacker_->read(begin, size) : file_.read(begin, size);
}

int64_t TextFile::measure(const Root& root) const {
  if (!unpacker_) return file_.size();
  constexpr int64_t step = 256 * kibibyte;
  for (int64_t offset = 0;; offset += step) {
    root.throw_if_stopped();
    if (const int64_t size = read(offset, step).size(); size < step) return offset + size;
  }
}

std::shared_ptr<const TextFile> TextFiles::open(int64_t index) const {
  constexpr size_t most_open = 3;
  File file = files_.open(index);  // Even if cached: opening checks that the file is unchanged.
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(latest_, index, &decltype(latest_)::value_type::first);
  if (found == latest_.end()) {
    latest_.emplace_front(index, std::make_shared<TextFile>(std::move(file)));
    if (latest_.size() > most_open) latest_.pop_back();
  } else {
    latest_.splice(latest_.begin(), latest_, found);
  }
  return latest_.front().second;
}

std::string unpacked_name(std::string_view path) {
  std::string name = lower_case(path);
  for (const std::string_view ending : {".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz"}) {
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

}  // namespace glmfeed::producer
