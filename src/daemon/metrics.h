// Serves a node's figures to Prometheus.
#pragma once

#include <memory>

#include "daemon/requests.h"

namespace patchfs {

// A thread of its own answers, with the figures of the last `update`.
class Metrics {
 public:
  static Result<std::unique_ptr<Metrics>> open(std::string_view address);
  ~Metrics();

  // Cheap: it looks once a second.
  void update(const Requests::Context& context);
  void observe_call(std::string_view call, Duration took);  // `call` must outlive this.

 private:
  struct Parts;
  explicit Metrics(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace patchfs
