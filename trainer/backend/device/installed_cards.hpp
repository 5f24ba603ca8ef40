// The machine's cards as NVIDIA's management library lists them, which does not start CUDA.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wire/shared_library.hpp"

namespace glmfeed {

struct InstalledCard {
  std::string name;
  std::string uuid;
  int capability = 0;       // Such as 90.
  double float64_rate = 0;  // At its peak, in operations a second.
  double memory_rate = 0;   // Likewise in bytes.
  double memory_bytes = 0;
};

class CardInventory {
 public:
  // Nothing where no driver is installed. It takes about a millisecond.
  static std::optional<CardInventory> find();
  // In the order of the PCI bus. It can take a second on an idle machine, and may throw.
  [[nodiscard]] std::vector<InstalledCard> list() const;

 private:
  explicit CardInventory(SharedLibrary nvml) : nvml_(nvml) {}

  SharedLibrary nvml_;
};

// How CUDA numbers the cards.
struct CardNumbering {
  static CardNumbering from_environment();

  std::optional<std::string> visible;  // CUDA_VISIBLE_DEVICES
  bool follows_bus = false;            // CUDA_DEVICE_ORDER=PCI_BUS_ID
};

// The card that CUDA will give that number, if any. Where the numbering leaves that open, it is the
// weakest that it could be.
std::optional<InstalledCard> card_with_number(const std::vector<InstalledCard>& cards,
                                              const CardNumbering& numbering, int number);

}  // namespace glmfeed
