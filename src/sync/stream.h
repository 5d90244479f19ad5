// A stream of items over frames that may be lost. Nothing is sent again: after a gap the receiver
// asks for a new stream, which starts from what it holds.
#pragma once

#include <absl/functional/function_ref.h>

#include "sync/wire.h"

namespace patchfs {

// The sending end.
class Outlet {
 public:
  Outlet(std::uint64_t stream, std::uint64_t run) : stream_(stream), run_(run) {}

  [[nodiscard]] std::uint64_t stream() const { return stream_; }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }

  // The next piece of up to `limit_bytes`, if `source` has anything to send.
  std::optional<Piece> next(std::size_t limit_bytes,
                            absl::FunctionRef<std::optional<Item>()> source);

  // An empty piece, from which the receiver learns whether the last ones were lost.
  [[nodiscard]] Piece probe() const { return {stream_, run_, sent_}; }

 private:
  std::uint64_t stream_;
  std::uint64_t run_;
  std::uint64_t sent_ = 0;
  Bytes item_;
  std::size_t item_sent_ = 0;
};

// The receiving end.
class Inlet {
 public:
  explicit Inlet(std::uint64_t stream) : stream_(stream) {}

  [[nodiscard]] std::uint64_t stream() const { return stream_; }
  [[nodiscard]] std::uint64_t received() const { return received_; }

  // Hands over the items that this piece completes. After a failure the stream is over: with
  // invalid_argument for a gap, else with what was wrong. Pieces of other streams are ignored.
  Result<void> accept(const Piece& piece, std::size_t max_item_bytes,
                      absl::FunctionRef<Result<void>(Item)> sink);

 private:
  std::uint64_t stream_;
  std::optional<std::uint64_t> run_;
  std::uint64_t received_ = 0;
  Bytes partial_;
};

}  // namespace patchfs
