// Bytes of a file, still in the chunks that they came from.
#pragma once

#include <memory>
#include <vector>

#include "core/bytes.h"

namespace patchfs {

class Pieces {
 public:
  void add(std::shared_ptr<const Bytes> source, std::size_t skip, std::size_t length);
  void pad_to(std::size_t size);  // With zeros.

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const std::vector<ByteView>& views() const { return views_; }
  [[nodiscard]] Bytes joined() const;

 private:
  std::vector<std::shared_ptr<const Bytes>> sources_;
  std::vector<ByteView> views_;
  std::size_t size_ = 0;
};

}  // namespace patchfs
