#include "daemon/tasks.h"

#include <nlohmann/json.hpp>

#include <array>

#include "daemon/descriptions.h"
#include "daemon/long_job.h"
#include "node/verifier.h"

namespace patchfs::tasks {
namespace {

using Json = nlohmann::json;
using Job = ControlServer::Job;

class Answer final : public Job {
 public:
  explicit Answer(std::string line) : line_(std::move(line)) {}

  std::optional<Instant> advance(std::string& lines) override {
    lines += line_;
    return std::nullopt;
  }

 private:
  std::string line_;
};

class AnswerOnceDurable final : public LongJob {
 public:
  AnswerOnceDurable(const Context& context, Json result)
      : LongJob(context), result_(std::move(result)), commit_(context.node.flush()) {}

 private:
  std::optional<Result<Json>> work() override {
    if (context().node.durable() >= commit_) return Result<Json>(result_);
    return obstacle_to(commit_);
  }

  Json result_;
  CommitId commit_;
};

class SyncTask final : public LongJob {
 public:
  SyncTask(const Context& context, Node::Whom whom, Instant deadline)
      : LongJob(context), point_(context.node.sync_point()), whom_(whom), deadline_(deadline) {}

 private:
  std::optional<Result<Json>> work() override {
    if (auto error = obstacle_to(point_.commit)) return error;
    if (const Result<void> standing = context().node.check_standing(); !standing)
      return fail(standing.error());
    const bool waits = !context().node.lagging(point_, whom_).empty();
    if (waits && context().clock.now() < deadline_) return std::nullopt;
    return Result<Json>(progress());
  }

  Json progress() override {
    return {{"lagging", context().node.lagging(point_, whom_)},
            {"status", describe_status(context())}};
  }

  [[nodiscard]] Instant wake() const override { return deadline_; }

  SyncPoint point_;
  Node::Whom whom_;
  Instant deadline_;
};

class VerifyTask final : public LongJob {
 public:
  explicit VerifyTask(const Context& context) : LongJob(context), verifier_(context.node) {}

 private:
  std::optional<Result<Json>> work() override {
    if (const Result<void> sliced = verifier_.advance(broken_); !sliced)
      return fail(sliced.error());
    if (verifier_.phase() != Verifier::Phase::done) return std::nullopt;
    return Result<Json>(progress());
  }

  Json progress() override {
    constexpr std::array kPhases{"objects", "chunks", "record", "repair",
                                 "files",   "peers",  "saving", "done"};
    const Verifier::Findings& found = verifier_.findings();
    Json json = {{"phase", kPhases.at(static_cast<std::size_t>(verifier_.phase()))},
                 {"chunks", found.chunks},
                 {"bytes", found.bytes},
                 {"stored_bytes", context().node.chunks().usage().stored_bytes},
                 {"damaged_chunks", found.damaged_chunks},
                 {"unread_chunks", found.unread_chunks},
                 {"missing_chunks", found.missing_chunks},
                 {"mended_objects", found.mended_objects},
                 {"rows", found.rows},
                 {"record_matches", found.record_matches},
                 {"broken_files", found.broken_files}};
    Json& peers = json["peers"] = Json::array();
    for (const auto& [name, agrees] : found.peers) {
      peers.push_back({{"name", name}, {"agrees", or_null(agrees)}});
    }
    Json& broken = json["broken"] = Json::array();
    for (const Bytes& path : std::exchange(broken_, {})) add_path(broken.emplace_back(), path);
    return json;
  }

  [[nodiscard]] bool has_news() const override { return !broken_.empty(); }
  [[nodiscard]] Instant wake() const override { return verifier_.wake(); }

  Verifier verifier_;
  std::vector<Bytes> broken_;
};

class RemoveTask final : public LongJob {
 public:
  RemoveTask(const Context& context, const Remover& remover)
      : LongJob(context), remover_(remover) {}

 private:
  std::optional<Result<Json>> work() override {
    const Remover::Phase before = remover_.phase();
    if (const Result<void> advanced = remover_.advance(); !advanced) return fail(advanced.error());
    wake_ = remover_.phase() == before ? Instant::max() : Instant::min();
    if (!remover_.is_done()) return std::nullopt;
    return Result<Json>(progress());
  }

  Json progress() override {
    constexpr std::array kPhases{"looking", "delivering", "fetching",
                                 "saving",  "removed",    "spared"};
    return {{"phase", kPhases.at(static_cast<std::size_t>(remover_.phase()))},
            {"delivered", remover_.has_delivered()},
            {"missing_chunks", context().node.chunks().usage().missing_chunks}};
  }

  [[nodiscard]] Instant wake() const override { return wake_; }

  Remover remover_;
  Instant wake_;
};

class PinTask final : public LongJob {
 public:
  PinTask(const Context& context, Pinner pinner) : LongJob(context), pinner_(std::move(pinner)) {}

 private:
  std::optional<Result<Json>> work() override {
    const Result<bool> has_more = pinner_.advance();
    if (!has_more) return fail(has_more.error());
    wake_ = *has_more ? Instant::min() : Instant::max();
    if (pinner_.phase() != Pinner::Phase::done) return std::nullopt;
    return Result<Json>(progress());
  }

  Json progress() override {
    return {{"measuring", pinner_.phase() == Pinner::Phase::measuring},
            {"bytes", pinner_.bytes()},
            {"here_bytes", pinner_.here_bytes()}};
  }

  [[nodiscard]] Instant wake() const override { return wake_; }

  Pinner pinner_;
  Instant wake_;
};

}  // namespace

Task answer(Json result) { return std::make_unique<Answer>(reply("result", std::move(result))); }
Task refuse(std::string why) { return std::make_unique<Answer>(reply("error", std::move(why))); }

Task answer_once_durable(const Context& context, Json result) {
  return std::make_unique<AnswerOnceDurable>(context, std::move(result));
}

Task sync(const Context& context, Node::Whom whom, Instant deadline) {
  return std::make_unique<SyncTask>(context, whom, deadline);
}

Task verify(const Context& context) { return std::make_unique<VerifyTask>(context); }

Task remove(const Context& context, const Remover& remover) {
  return std::make_unique<RemoveTask>(context, remover);
}

Task pin(const Context& context, Pinner pinner) {
  return std::make_unique<PinTask>(context, std::move(pinner));
}

}  // namespace patchfs::tasks
