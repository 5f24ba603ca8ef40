// The two ways of answering a query on a card. One is chosen from shapes alone.
#pragma once

#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/backend/cuda/kernels.hpp"
#include "trainer/backend/cuda/tables.hpp"

namespace glmfeed::trainer::cuda {

// What the strategies work with. All their work goes into the one stream, in order.
struct DeviceContext {
  // Uploads a list of ranges, with its end.
  RangeList send(const std::vector<Range>& ranges) {
    if (range_tables.bytes() > scratch_bytes / 16) {
      stream.wait();
      range_tables.clear();
    }
    const Range* sent = range_tables.put(ranges);
    range_tables.send();
    return {sent, std::ssize(ranges) - 1, ranges.back().row_position};
  }
  RangeList send(std::span<const RowRun> runs) {
    std::vector<Range> ranges;
    int64_t rows = 0;
    for (const RowRun& run : runs) {
      ranges.push_back({run.piece->on_device, run.first_row, run.first_number, rows});
      rows += run.rows;
    }
    ranges.push_back({.row_position = rows});
    return send(ranges);
  }
  // Whether the card would sum this query in float32, where the strategy can.
  [[nodiscard]] bool rounds(const Query& query) const {
    return has_weak_float64 && std::ranges::all_of(query.columns, &QueryColumn::is_early);
  }

  int64_t thread_blocks;  // Enough blocks to fill the card.
  int64_t scratch_bytes;  // What a tile may take.
  bool has_weak_float64;
  MakeRoom make_room;
  Stream stream;
  Memory scratch{stream, make_room};
  Tables query_tables{stream, make_room};
  Tables range_tables{stream, make_room};
  KeptTables<const design::UsedColumns::Word*> used_columns{stream, make_room};
  KeptTables<const DeviceCrossTable*> cross_tables{stream, make_room};
  KeptTables<Labelling> fold_tables{stream, make_room};
};

// The first sums are the FaultSums, and then each column's largest predictor change.
class Strategy {
 public:
  Strategy() = default;
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;
  virtual ~Strategy() = default;

  [[nodiscard]] virtual int64_t sum_count() const = 0;
  // Adds these rows to `sums`, which lie on the card.
  virtual void add(const RowGroup& group, double* sums) = 0;
  // Adds what `add` has put off.
  virtual void complete(double* /*sums*/) {}
  // Adds those sums to the query's, apart from the first ones and the count of rows.
  virtual void unpack(std::span<const double> sums, Sums& out) const = 0;
};

inline LinkColumn link_column(const Query& query, size_t c) {
  const QueryColumn& column = query.columns[c];
  return {column.wanted,      column.target,         column.coding,
          query.rule(column), query.folds.choice(c), column.replicate};
}

// Both put the query into the context's tables. The context and the query must outlive them.
//
// A few gradients of dense rows, by the kernel that reads each value once. Null for other queries.
std::unique_ptr<Strategy> try_fused_strategy(DeviceContext& context, const Query& query, Form form);
// Any query, a tile of rows at a time.
std::unique_ptr<Strategy> make_tiled_strategy(DeviceContext& context, const Query& query,
                                              Form form);

}  // namespace glmfeed::trainer::cuda
