// The flags of a profile and of a sweep.
#pragma once

#include "cli/data_flags.hpp"

namespace glmfeed::cli {

class ProfileFlags : DataFlags<ProfileCommand> {
 public:
  explicit ProfileFlags(const Flags& command);

  ProfileCommand resolve();

 private:
  void add_axis(Flags flags, const std::string& name, const std::string& type,
                std::vector<int64_t>& values, std::optional<int64_t> (*parse)(std::string_view),
                int64_t most);
  void resolve_sweep(SessionOptions& session);

  bool is_sweep_ = false;
  trainer::SweepGrid grid_;
};

}  // namespace glmfeed::cli
