// Lets HDF5 read a File, so that it sees remote ones too and opens nothing by itself.
#pragma once

#include <cstdint>
#include <exception>

#include "producer/storage/file.hpp"

namespace glmfeed::producer {

// It must outlive the HDF5 file. Calls into the library must not overlap.
class Hdf5Driver {
 public:
  explicit Hdf5Driver(File file);
  Hdf5Driver(const Hdf5Driver&) = delete;
  Hdf5Driver& operator=(const Hdf5Driver&) = delete;
  ~Hdf5Driver();

  [[nodiscard]] const File& file() const { return file_; }
  // Makes a list of file access properties lead to this file, whatever name is opened with it.
  void attach_to(int64_t properties);
  // Throws what a read has thrown, which the library could only be told as a failure.
  void check() const;

 private:
  struct Calls;

  File file_;
  int64_t id_;
  std::exception_ptr failure_;
};

}  // namespace glmfeed::producer
