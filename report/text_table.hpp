// Rows of cells, for the terminal and for a page.
#pragma once

#include <string>
#include <vector>

namespace glmfeed::report {

using TextTable = std::vector<std::vector<std::string>>;
using Figures = std::vector<std::pair<std::string, std::string>>;  // Each figure and its label.

// A dash for NaN.
std::string number_text(double value, int digits);

// Aligns the first column left and the others right, counting characters rather than bytes.
std::string aligned(const TextTable& table);

}  // namespace glmfeed::report
