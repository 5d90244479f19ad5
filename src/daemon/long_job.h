// A job that reports its progress until it has an outcome.
#pragma once

#include <nlohmann/json.hpp>

#include "daemon/requests.h"
#include "node/commit.h"

namespace patchfs::tasks {

std::string reply(std::string_view kind, nlohmann::json body);  // A line, as in requests.h.

class LongJob : public ControlServer::Job {
 public:
  using Json = nlohmann::json;

  explicit LongJob(const Requests::Context& context);

  std::optional<Instant> advance(std::string& lines) final;

 protected:
  [[nodiscard]] const Requests::Context& context() const { return context_; }

  // Why `commit` is not becoming durable, if commits are failing.
  [[nodiscard]] std::optional<Result<Json>> obstacle_to(CommitId commit) const;

 private:
  virtual std::optional<Result<Json>> work() = 0;
  virtual Json progress() { return {}; }
  [[nodiscard]] virtual bool has_news() const { return false; }  // For a report at once.
  [[nodiscard]] virtual Instant wake() const { return Instant::max(); }

  Requests::Context context_;
  Instant next_report_;
};

}  // namespace patchfs::tasks
