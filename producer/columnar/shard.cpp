#include "producer/columnar/shard.hpp"

#include "producer/columnar/cells.hpp"
#include "producer/columnar/memory_file.hpp"
#include "producer/columnar/parquet_module.hpp"
#include "producer/file.hpp"
#include "producer/storage/url.hpp"
#include "producer/text.hpp"

namespace glmfeed {
namespace {

constexpr std::string_view null_partition = "__HIVE_DEFAULT_PARTITION__";

class ConstantCursor final : public ColumnCursor {
 public:
  explicit ConstantCursor(const std::optional<std::string>& value)
      : levels_(std::make_shared<std::vector<std::string>>(value ? 1 : 0, value.value_or(""))) {}

  [[nodiscard]] Cells read(int64_t /*first_row*/, int64_t rows) override {
    return {DType::int32,
            Bytes::adopt(std::vector<int32_t>(rows, levels_->empty() ? -1 : 0)),
            {},
            levels_};
  }

 private:
  std::shared_ptr<const std::vector<std::string>> levels_;
};

FileRanges ranges_of(const Root& root, const std::string& path) {
  const auto file = std::make_shared<const File>(root, path);
  return {path, file->size(),
          [file](int64_t begin, int64_t size) { return file->read(begin, size); }};
}

// How much of a path is spelled out by the name, folder or glob that led to it.
size_t named_length(const std::string& path, const std::vector<std::string>& named) {
  size_t length = path.size();
  for (const std::string& name : named) {
    const std::string_view fixed = std::string_view(name).substr(0, name.find_first_of("*?["));
    if (path.starts_with(fixed)) length = std::min(length, fixed.size());
  }
  return length;
}

}  // namespace

Shard::Shard(const Root& root, const std::string& path, const std::vector<std::string>& named)
    : header_(path) {
  const MemoryItem* item = root.in_memory(path);
  file_ = item != nullptr ? open_memory_table(path, *item) : open_parquet(ranges_of(root, path));
  layout_ = file_->layout();
  for (const Column& column : layout_.columns) header_.add(level_of(column.name), column.is_aside);
  if (item == nullptr) add_partition_keys(named);
}

// Writers spell a space in a folder's name as %20.
void Shard::add_partition_keys(const std::vector<std::string>& named) {
  const std::string_view path = header_.path();
  for (size_t begin = 0, end = 0; (end = path.find('/', begin)) != path.npos; begin = end + 1) {
    const std::string_view folder = path.substr(begin, end - begin);
    const size_t sign = folder.find('=');
    if (sign == 0 || sign == folder.npos) continue;
    const std::string name = level_of(percent_decoded(folder.substr(0, sign)));
    if (header_.has(name)) continue;
    const std::string_view value = folder.substr(sign + 1);
    const bool is_null = value == null_partition;
    const bool is_aside = end <= named_length(header_.path(), named);
    keys_.push_back(is_null ? std::nullopt : std::optional(percent_decoded(value)));
    layout_.columns.push_back(
        {name, is_null ? ColumnKind::empty : ColumnKind::text, "string", true, is_aside});
    header_.add(name, is_aside);
  }
}

void Shard::check_type(int64_t column, std::string_view advice) const {
  if (layout_.columns.at(column).kind != ColumnKind::unsupported) return;
  throw input_error("{}: column {} has the type {}, and only numbers, bools and strings are read{}",
                    header_.path(), in_quotes(header_.names()[column]),
                    printable(layout_.columns[column].type, 80), advice);
}

std::unique_ptr<ColumnCursor> Shard::open(int64_t column) const {
  check_type(column, "");
  const int64_t key = column - std::ssize(file_->layout().columns);
  return key < 0 ? file_->open(column) : std::make_unique<ConstantCursor>(keys_[key]);
}

std::string Shard::where(int64_t row, int64_t column) const {
  return fmt::format("{}: row {}, column {}", header_.path(), row,
                     in_quotes(header_.names()[column]));
}

}  // namespace glmfeed
