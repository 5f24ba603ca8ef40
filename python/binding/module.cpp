// The extension module glmfeed._core.
#include <nanobind/nanobind.h>

NB_MODULE(_core, module) { module.attr("version") = GLMFEED_VERSION; }
