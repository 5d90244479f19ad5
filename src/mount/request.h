// The duty to answer the kernel once.
#pragma once

#include <utility>

#include "core/bytes.h"
#include "core/result.h"
#include "mount/libfuse.h"

namespace patchfs {

// One that is dropped unanswered, as by an exception or at unmount, is answered with EIO.
class Request {
 public:
  explicit Request(fuse_req_t request) : request_(request) {}
  Request(Request&& other) noexcept : request_(other.take()) {}
  Request& operator=(Request&& other) noexcept {
    std::swap(request_, other.request_);
    return *this;
  }
  ~Request() {
    if (request_ != nullptr) refuse(std::errc::io_error);
  }

  [[nodiscard]] fuse_req_t get() const { return request_; }
  [[nodiscard]] const fuse_ctx& caller() const { return *fuse_req_ctx(request_); }

  // For one of the fuse_reply functions. They fail only once the mount is gone.
  [[nodiscard]] fuse_req_t take() { return std::exchange(request_, nullptr); }

  void refuse(std::errc code) { fuse_reply_err(take(), static_cast<int>(code)); }
  void answer(ByteView bytes) { fuse_reply_buf(take(), bytes.data(), bytes.size()); }
  void finish(const Result<void>& outcome) {
    if (accepts(outcome)) fuse_reply_err(take(), 0);
  }

  // If `result` is an error, answers with it and returns false.
  template <class T>
  [[nodiscard]] bool accepts(const Result<T>& result) {
    if (!result) refuse(result.error().code);
    return result.has_value();
  }

 private:
  fuse_req_t request_;
};

}  // namespace patchfs
