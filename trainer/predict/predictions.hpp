// Works out a model's mean response row by row, and writes it as CSV or npy.
#pragma once

#include "base/atomic_file.hpp"
#include "trainer/execute/observer.hpp"
#include "trainer/model/model.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {

enum class TableFormat { csv, npy };

constexpr std::array<std::string_view, 2> names_of(TableFormat /*tag*/) { return {"csv", "npy"}; }

struct PredictOptions {
  AtomicFile* out = nullptr;  // Null for scores alone.
  TableFormat format = TableFormat::csv;
  double scale = 1;  // Every mean is multiplied by it.
  bool scores = true;
  std::vector<double>* means = nullptr;  // Gets the means, row by row, if there is no `out`.
};

class PredictionWriter {
 public:
  // Writes the header. The options must have `out` or `means`.
  PredictionWriter(const Model& model, const design::Design& design, const data::Manifest& manifest,
                   const PredictOptions& options);

  // Batches must come in order, with all their rows. A row with a missing input gets no value.
  void write(const data::Batch& batch, RunObserver& observer);

  int64_t means_out_of_range = 0;
  int64_t rows_left_empty = 0;

 private:
  void predict(const design::BlockView& block, int64_t row, double offset);
  void append_line();

  const Model& model_;
  const design::Design& design_;
  const data::Manifest& manifest_;
  PredictOptions options_;
  RowPredictor predictor_;
  std::vector<double> means_;
  std::string pending_;
  size_t stretch_ = 0;  // Where the next row of a recording lies.
  int64_t stretch_row_ = 0;
};

}  // namespace glmfeed::trainer
