#include "daemon/long_job.h"

#include "node/node.h"

namespace patchfs::tasks {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(250);

}  // namespace

std::string reply(std::string_view kind, nlohmann::json body) {
  nlohmann::json line;
  line[kind] = std::move(body);
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

LongJob::LongJob(const Requests::Context& context)
    : context_(context), next_report_(context.clock.now() + kProgressInterval) {}

std::optional<Instant> LongJob::advance(std::string& lines) {
  if (const std::optional<Result<Json>> outcome = work()) {
    lines += *outcome ? reply("result", **outcome) : reply("error", outcome->error().what);
    return std::nullopt;
  }
  if (const Instant now = context_.clock.now(); now >= next_report_ || has_news()) {
    lines += reply("progress", progress());
    next_report_ = now + kProgressInterval;
  }
  return std::min(next_report_, wake());
}

std::optional<Result<LongJob::Json>> LongJob::obstacle_to(CommitId commit) const {
  const std::optional<Error>& error = context_.node.commit_error();
  if (context_.node.durable() >= commit || !error) return std::nullopt;
  return fail(*error);
}

}  // namespace patchfs::tasks
