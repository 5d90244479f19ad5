// A request as the kernel sent it, for what libfuse does not pass on.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <system_error>

#include "core/bytes.h"
#include "volume/types.h"

namespace patchfs {

constexpr std::size_t kMaxWriteBytes = 1 * kMiB;
// What the kernel requires of a buffer that such a write is read into.
constexpr std::size_t kMaxMessageBytes = kMaxWriteBytes + 4 * kKiB;

// Borrows its bytes.
class Message {
 public:
  Message() = default;
  explicit Message(ByteView bytes) : bytes_(bytes) {}

  [[nodiscard]] ByteView bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t id() const;
  [[nodiscard]] std::string_view call() const;  // One of a few kinds.
  [[nodiscard]] pid_t thread() const;
  [[nodiscard]] FileId file() const;
  [[nodiscard]] bool is_handshake() const;
  [[nodiscard]] bool changes_volume() const;
  [[nodiscard]] bool adds_data() const;
  [[nodiscard]] bool is_read() const;
  [[nodiscard]] bool is_getattr() const;
  [[nodiscard]] bool is_fsync() const;
  [[nodiscard]] bool is_writeback() const;  // Of the pages of a mapping.
  // Whether the kernel may keep pages locked until it has the answer.
  [[nodiscard]] bool moves_pages() const;
  // Whether it neither reads nor changes the volume.
  [[nodiscard]] bool is_housekeeping() const;
  // Whether it is a read or a write that goes past the page cache. O_DIRECT among its flags does
  // not prove it.
  [[nodiscard]] bool is_direct_read() const;
  [[nodiscard]] bool is_direct_write() const;
  // Whether it is a write, truncate or chown that must clear setuid and setgid.
  [[nodiscard]] bool drops_privileges() const;

  // Answers it with an error, on the descriptor that it was read from.
  void refuse(int device, std::errc code) const;

 private:
  [[nodiscard]] std::uint32_t opcode() const;
  [[nodiscard]] bool is_write_with(std::uint32_t flag) const;

  ByteView bytes_;
};

// Adds to the answer to the handshake that we clear setuid and setgid when a request says so. That
// spares each write a getxattr. libfuse 3.14 has no flag for it.
void offer_to_drop_privileges(void* answer);

}  // namespace patchfs
