// Decodes the pages of one Parquet column into cells, holding one page at a time.
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>

#include <cmath>
#include <cstring>

#include "data/level_table.hpp"
#include "producer/formats/parquet/open_file.hpp"

namespace glmfeed::producer {
namespace {

// Rows decoded at once: few enough to stay in the CPU cache until they are converted.
constexpr int64_t step_rows = 4096;

// The value of a big-endian two's complement integer.
long double whole_number_of(const uint8_t* bytes, int64_t size) {
  long double value = size > 0 ? static_cast<int8_t>(bytes[0]) : 0;
  for (int64_t i = 1; i < size; ++i) value = value * 256 + bytes[i];
  return value;
}

// Codes strings as levels. Equal values from a dictionary share an address, so a cache by address
// avoids most string lookups.
void code_texts(std::span<const parquet::ByteArray> values, data::LevelTable& levels,
                int32_t* codes) {
  struct Seen {
    parquet::ByteArray value;
    int32_t code = -1;
  };
  std::array<Seen, 1024> by_address;
  for (const parquet::ByteArray& value : values) {
    Seen& seen = by_address[reinterpret_cast<uintptr_t>(value.ptr) * 0x9e3779b97f4a7c15U >> 54U];
    if (seen.code < 0 || seen.value.ptr != value.ptr || seen.value.len != value.len) {
      const std::string_view text(reinterpret_cast<const char*>(value.ptr), value.len);
      seen = {value, levels.find(text)};
      if (seen.code < 0) seen.code = levels.add(text);
    }
    *codes++ = seen.code;
  }
}

// Empty if the column of strings has no dictionary in this row group.
std::vector<std::string> read_dictionary(const OpenParquet& file, int group, int leaf) {
  const auto pages = file.reader->RowGroup(group)->GetColumnPageReader(leaf);
  const std::shared_ptr<parquet::Page> page = pages->NextPage();
  if (!page || page->type() != parquet::PageType::DICTIONARY_PAGE) return {};
  const int32_t count = static_cast<const parquet::DictionaryPage&>(*page).num_values();
  if (count < 0 || count > page->size() / 4) {  // Each has four bytes of length.
    throw parquet::ParquetException("a dictionary claims ", count, " values");
  }
  const auto decoder = parquet::MakeTypedDecoder<parquet::ByteArrayType>(parquet::Encoding::PLAIN);
  decoder->SetData(count, page->data(), page->size());
  std::vector<parquet::ByteArray> values(count);
  values.resize(decoder->Decode(values.data(), count));
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const parquet::ByteArray& value : values) {
    texts.emplace_back(reinterpret_cast<const char*>(value.ptr), value.len);
  }
  return texts;
}

template <class Physical>
class PageCursor final : public ColumnCursor {
 public:
  PageCursor(std::shared_ptr<const OpenParquet> file, int64_t column)
      : file_(std::move(file)),
        column_(column),
        leaf_(file_->leaves[column]),
        descriptor_(*file_->reader->metadata()->schema()->Column(leaf_.index)),
        divisor_(std::pow(10.0L, leaf_.decimal_scale.value_or(0))) {}

  [[nodiscard]] Cells read(int64_t first_row, int64_t rows) override {
    const auto where = [&] {
      return fmt::format("{}: row {}, column \"{}\"", file_->name, row_,
                         printable(file_->layout.columns[column_].name, 200));
    };
    return with_input_errors(where, [&] { return decode(first_row, rows); });
  }

  [[nodiscard]] std::vector<std::vector<std::string>> dictionaries(int64_t first_row,
                                                                   int64_t rows) override {
    if (!leaf_.listed_order.empty()) return {leaf_.listed_order};
    const std::vector<int64_t>& ends = file_->layout.row_group_ends;
    std::vector<std::vector<std::string>> lists;
    for (auto group = std::ranges::upper_bound(ends, first_row); group != ends.end(); ++group) {
      const auto index = static_cast<int>(group - ends.begin());
      std::vector<std::string> list = with_input_errors(
          [&] { return file_->name; }, [&] { return read_dictionary(*file_, index, leaf_.index); });
      if (lists.empty() || list != lists.back()) lists.push_back(std::move(list));
      if (*group >= first_row + rows) break;
    }
    return lists;
  }

 private:
  using Value = typename Physical::c_type;
  using Reader = parquet::TypedColumnReader<Physical>;
  static constexpr bool is_plain = std::is_arithmetic_v<Value>;
  static constexpr bool is_string = std::is_same_v<Value, parquet::ByteArray>;
  // What a value other than a decimal becomes: itself, a level's code, or a float16.
  using Cell = std::conditional_t<is_plain, Value, std::conditional_t<is_string, int32_t, int16_t>>;

  Cells decode(int64_t first_row, int64_t rows) {
    const int64_t size = data::size_of(leaf_.dtype);
    const Buffer buffer(rows * size);
    Cells cells{leaf_.dtype, buffer.share()};
    const bool is_text = file_->layout.columns[column_].kind == ColumnKind::text;
    data::LevelTable levels;
    for (int64_t done = 0; done < rows;) {
      seek(first_row + done);
      std::byte* const out = buffer.data() + done * size;
      const bool is_direct = is_plain && !leaf_.decimal_scale;
      int64_t present = 0;
      const int64_t count = reader_->ReadBatch(
          std::min({step_rows, rows - done, group_end_ - row_}), presence_.data(), nullptr,
          is_direct ? reinterpret_cast<Value*>(out) : values_.data(), &present);
      if (count <= 0) throw parquet::ParquetException("the column ends before its row group");
      if (!is_direct) convert(present, levels, out);
      if (present < count) {
        if (!is_text) cells.nulls.resize(rows);
        spread_around_nulls(count, present, out, is_text ? nullptr : &cells.nulls[done]);
      }
      row_ += count;
      done += count;
    }
    if (is_text) cells.levels = std::make_shared<std::vector<std::string>>(levels.levels());
    return cells;
  }

  // Moves to `row`, skipping earlier pages without decompressing them.
  void seek(int64_t row) {
    constexpr int64_t most_decoded_to_skip = int64_t{1} << 18U;
    if (!reader_ || row < row_ || row >= group_end_ || row - row_ > most_decoded_to_skip) {
      const std::vector<int64_t>& ends = file_->layout.row_group_ends;
      const auto group = std::ranges::upper_bound(ends, row);
      if (group == ends.end()) throw run_error("a lease names rows beyond {}", file_->name);
      reader_.reset();
      row_ = group == ends.begin() ? 0 : group[-1];
      group_end_ = *group;
      auto pages = file_->reader->RowGroup(static_cast<int>(group - ends.begin()))
                       ->GetColumnPageReader(leaf_.index);
      pages->set_data_page_filter(
          [this, row, is_before = true](const parquet::DataPageStats& page) mutable {
            is_before = is_before && page.num_values <= row - row_;
            if (is_before) row_ += page.num_values;
            return is_before;
          });
      reader_ = std::static_pointer_cast<Reader>(
          parquet::ColumnReader::Make(&descriptor_, std::move(pages), arrow::system_memory_pool()));
      reader_->HasNext();
    }
    if (row > row_) row_ += reader_->Skip(row - row_);
    if (row != row_) throw parquet::ParquetException("the column ends before its row group");
  }

  void convert(int64_t count, data::LevelTable& levels, std::byte* out) const {
    if (leaf_.decimal_scale) {
      std::transform(values_.data(), values_.data() + count, reinterpret_cast<double*>(out),
                     [&](const Value& value) { return decimal_of(value); });
    } else if constexpr (is_string) {  // NOLINT(bugprone-branch-clone): both may be discarded.
      code_texts(std::span(values_).first(count), levels, reinterpret_cast<int32_t*>(out));
    } else if constexpr (!is_plain) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(out + 2 * i, values_[i].ptr, 2);  // float16
    }
  }

  [[nodiscard]] double decimal_of(const Value& value) const {
    long double whole = 0;
    if constexpr (is_plain) {
      whole = value;
    } else if constexpr (is_string) {
      whole = whole_number_of(value.ptr, value.len);
    } else {
      whole = whole_number_of(value.ptr, descriptor_.type_length());
    }
    // One division of exact doubles is correctly rounded, as parsing the digits would be.
    const bool is_exact = std::abs(whole) < 0x1p53L && divisor_ <= 1e22L;
    return is_exact ? static_cast<double>(whole) / static_cast<double>(divisor_)
                    : static_cast<double>(whole / divisor_);
  }

  // Moves the packed non-null values to their rows. Null rows get -1, the code for missing.
  void spread_around_nulls(int64_t rows, int64_t present, std::byte* out, uint8_t* nulls) const {
    const auto move = [&]<class Item>(Item* items) {
      for (int64_t row = rows; row-- > 0;) {
        const bool is_null = presence_[row] == 0 || present == 0;
        items[row] = is_null ? static_cast<Item>(-1) : items[--present];
        if (nulls != nullptr) nulls[row] = is_null ? 1 : 0;
      }
    };
    if (descriptor_.max_definition_level() == 0) {
      throw parquet::ParquetException("a required column lacks values");
    }
    leaf_.decimal_scale ? move(reinterpret_cast<double*>(out)) : move(reinterpret_cast<Cell*>(out));
  }

  std::shared_ptr<const OpenParquet> file_;
  int64_t column_;
  const Leaf& leaf_;
  const parquet::ColumnDescriptor& descriptor_;
  long double divisor_;
  std::shared_ptr<Reader> reader_;
  int64_t row_ = 0;  // The next row that `reader_` gives.
  int64_t group_end_ = 0;
  std::array<int16_t, step_rows> presence_;
  std::array<Value, step_rows> values_;
};

}  // namespace

std::unique_ptr<ColumnCursor> OpenParquet::open(int64_t column) const {
  switch (reader->metadata()->schema()->Column(leaves[column].index)->physical_type()) {
    case parquet::Type::BOOLEAN:
      return std::make_unique<PageCursor<parquet::BooleanType>>(shared_from_this(), column);
    case parquet::Type::INT32:
      return std::make_unique<PageCursor<parquet::Int32Type>>(shared_from_this(), column);
    case parquet::Type::INT64:
      return std::make_unique<PageCursor<parquet::Int64Type>>(shared_from_this(), column);
    case parquet::Type::FLOAT:
      return std::make_unique<PageCursor<parquet::FloatType>>(shared_from_this(), column);
    case parquet::Type::DOUBLE:
      return std::make_unique<PageCursor<parquet::DoubleType>>(shared_from_this(), column);
    case parquet::Type::BYTE_ARRAY:
      return std::make_unique<PageCursor<parquet::ByteArrayType>>(shared_from_this(), column);
    case parquet::Type::FIXED_LEN_BYTE_ARRAY:
      return std::make_unique<PageCursor<parquet::FLBAType>>(shared_from_this(), column);
    default:
      throw input_error("{}: column {} has a type that cannot be read", name, column + 1);
  }
}

}  // namespace glmfeed::producer
