// Reads one of the program's own files, such as a model or a key.
#pragma once

#include <string>

namespace glmfeed {

// Throws an input error that names the file.
std::string read_whole_file(const std::string& path);

}  // namespace glmfeed
