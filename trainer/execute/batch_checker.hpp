// Checks the targets of the batches that a run uses, and counts the rows that they leave out.
#pragma once

#include <map>

#include "data/missing_values.hpp"
#include "trainer/feed/feed.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {

struct BatchChecker {
  void check(const data::Batch& batch) {
    targets.check(batch);
    note_weightless(batch.slice, batch.weightless);
    missing_columns.add(batch.missing_columns);
  }
  // The first pass checks every batch. After it, only a batch that was read again could differ.
  void check_if_new(const data::Batch& batch, bool is_fresh) {
    if (is_fresh || is_first_pass) check(batch);
  }
  // The checked batch, in memory that holds no slot of the feed.
  std::shared_ptr<const data::Batch> take(const Feed::Sweep::Item& item) {
    check_if_new(*item.batch, item.fresh != nullptr);
    return feed.detach(item);
  }
  void note_weightless(const data::Slice& slice, int64_t rows) {
    if (rows > 0 && slice == feed.catalog()->whole(slice.batch)) weightless[slice.batch] = rows;
  }

  Feed& feed;
  Targets& targets;
  bool is_first_pass = true;
  std::map<int64_t, int64_t> weightless;  // Each batch's rows of weight 0.
  data::MissingColumns missing_columns;
};

}  // namespace glmfeed::trainer
