// A model in the forms that other tools read.
#pragma once

#include "trainer/glm/model.hpp"
#include "trainer/run/atomic_file.hpp"

namespace glmfeed {

// The npz file that nemos.load_model opens, as a PopulationGLM.
void export_for_nemos(const Model& model, AtomicFile& out);

// A CSV of source, target, lag in seconds and weight: the coefficients times their basis. The model
// must be of spikes.
void export_filters(const Model& model, AtomicFile& out);

}  // namespace glmfeed
