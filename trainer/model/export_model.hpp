// A model in the forms that other tools read.
#pragma once

#include "base/atomic_file.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::trainer {

// The npz file that nemos.load_model opens, as a PopulationGLM.
void export_for_nemos(const Model& model, AtomicFile& out);

// A CSV of source, target, lag in seconds and weight: the coefficients times their basis. The model
// must be of spikes.
void export_filters(const Model& model, AtomicFile& out);

}  // namespace glmfeed::trainer
