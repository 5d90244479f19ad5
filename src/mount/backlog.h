// Requests that were read from the kernel and may not run yet.
#pragma once

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <list>

#include "mount/message.h"

namespace patchfs {

class Backlog {
 public:
  // Whatever is left at the end is refused on `device`.
  explicit Backlog(int device) : device_(device) {}
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() {
    for (const Bytes& bytes : messages_) Message(bytes).refuse(device_, std::errc::not_connected);
  }

  [[nodiscard]] bool empty() const { return messages_.empty(); }
  [[nodiscard]] bool is_full() const { return held_bytes_ >= kMaxHeldBytes; }
  // While it is full, some may lie unread in the kernel.
  [[nodiscard]] bool holds_up_writeback() const {
    return is_full() || std::ranges::any_of(messages_, [](ByteView bytes) {
             return Message(bytes).is_writeback();
           });
  }

  void hold(Message message) {
    messages_.emplace_back(message.bytes());
    held_bytes_ += message.bytes().size();
  }

  // Offers each to `take`, oldest first. Returns whether it took any.
  bool offer(absl::FunctionRef<bool(Message)> take) {
    const std::size_t before = messages_.size();
    for (auto held = messages_.begin(); held != messages_.end();) {
      if (take(Message(*held))) {
        held_bytes_ -= held->size();
        held = messages_.erase(held);
      } else {
        ++held;
      }
    }
    return messages_.size() < before;
  }

 private:
  static constexpr std::size_t kMaxHeldBytes = 32 * kMiB;

  int device_;
  std::list<Bytes> messages_;
  std::size_t held_bytes_ = 0;
};

}  // namespace patchfs
