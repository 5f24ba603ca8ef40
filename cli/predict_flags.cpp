#include "cli/predict_flags.hpp"

#include "cli/model_flags.hpp"
#include "trainer/model/model_data.hpp"
#include "trainer/model/model_file.hpp"

namespace glmfeed::cli {

PredictFlags::PredictFlags(Flags flags) {
  flags.argument("MODEL", command_.model_path, "A model file that fit wrote");
  add_data_flags(flags, command_.session.dataset);
  spikes_.add_file_flags(flags.group("Spikes"));
  spikes_.add_design_flags(flags.group(""));
  flags.group("Spikes").flag("--hertz", command_.hertz, "Write spikes a second, not a bin");
  add_session_flags(flags, command_.session);
  flags.group("Feed").choice<trainer::Device>("--device", command_.device,
                                              "The back end for scores");
  flags.group("Output").text("-o,--output", "OUT.csv|OUT.npy", command_.output,
                             "The mean response of each row (default: scores alone)");
  flags.group("Output").choice<trainer::TableFormat>("--output-format", command_.format,
                                                     "Instead of the one that -o ends in");
  flags.group("Output").flag("--no-scores", command_.scores, "Ignore any target in the data",
                             false);
}

PredictCommand PredictFlags::resolve() {
  const trainer::Model& model = command_.model = trainer::load_model(command_.model_path);
  data::Dataset& dataset = command_.session.dataset;
  if (command_.hertz && !model.spikes) throw input_error("--hertz: the model is not of spikes");
  if (model.spikes && !(dataset.targets.empty() && dataset.features.empty())) {
    throw input_error("--target and --features: the model settles these, so leave them out");
  }
  if (model.is_multinomial() && !(dataset.offset.empty() && dataset.exposure.empty())) {
    throw input_error("--offset and --exposure: a multinomial model takes neither");
  }
  dataset.spikes = spikes_.resolve(model.spikes);
  if (!command_.scores && !command_.output) throw input_error("--no-scores needs -o");
  name_synthetic_family(dataset.paths, model.spec.likelihood.family);
  dataset = trainer::dataset_for(model, dataset);
  if (!command_.scores && !model.spikes) dataset.targets.clear();
  return command_;
}

}  // namespace glmfeed::cli
