#include "daemon/runtime.h"

#include <algorithm>

namespace patchfs {

Result<std::unique_ptr<Runtime>> Runtime::open(const StateDirectory& directory,
                                               const Descriptor& stop_signals) {
  Result<NodeSettings> settings = directory.read_settings();
  PATCHFS_TRY(settings);
  Result<std::unique_ptr<StoredNode>> stored = StoredNode::open(directory);
  PATCHFS_TRY(stored);
  Result<Poller> poller = Poller::open();
  PATCHFS_TRY(poller);
  std::unique_ptr<Runtime> runtime(
      new Runtime(directory, stop_signals.get(), *std::move(stored), *std::move(poller)));
  PATCHFS_TRY(runtime->start(*settings));
  return runtime;
}

Runtime::Runtime(const StateDirectory& directory, int stop_signals,
                 std::unique_ptr<StoredNode> stored, Poller poller)
    : directory_(directory),
      stop_signals_(stop_signals),

      // The database is the only file of ours that is mapped, and so can raise SIGBUS.
      crash_guard_(directory.path(), {SIGBUS, SIGSEGV}),
      poller_(std::move(poller)),
      stored_(std::move(stored)),
      context_({.node = node(),
                .clock = clock(),
                .directory = directory.path(),
                .settings = settings_,
                .mount_point = mount_point_,
                .apply = [this](const NodeSettings& settings) { return apply(settings); }}) {}

Result<void> Runtime::start(const NodeSettings& settings) {
  PATCHFS_TRY(apply(settings));
  auto committer = Committer::open();
  PATCHFS_TRY(committer);
  committer_ = *std::move(committer);
  stored_->start_crew();
  auto control = ControlServer::open(directory_.path(), requests_, clock());
  PATCHFS_TRY(control);
  control_ = *std::move(control);
  for (const int fd : {stop_signals_, stored_->segments().fd(), committer_->fd(), control_->fd()}) {
    PATCHFS_TRY(poller_.add(fd));
  }
  return {};
}

Result<void> Runtime::run_until(absl::FunctionRef<bool()> done) {
  for (step(); !done(); step()) {
    const Instant now = clock().now();
    const Instant wake = std::min({wake_, transport_wake_, now + std::chrono::seconds(1)});
    for (const epoll_event& event : serve_or_wait(wake, now)) PATCHFS_TRY(handle(event.data.fd));
    // If it fell due during the wait, the next turn comes at once.
    if (transport_wake_ <= now) receive_frames();
  }
  return {};
}

std::span<const epoll_event> Runtime::serve_or_wait(Instant deadline, Instant now) {
  if (deadline > now && takes_requests_ && vigil_.is_due()) {
    const Instant until = now + Vigil::kLength;
    std::span<const epoll_event> events = poller_.wait(now, now);
    while (events.empty() && mount_->awaits_event() && clock().now() < until)
      events = poller_.wait(now, now);
    const bool is_busy = !events.empty() || serve_next_call(until);
    vigil_.ended(!is_busy);
    if (is_busy) return events;
  }
  return poller_.wait(deadline, now);
}

// It reads the device itself, which finds a call sooner than asking the poller first.
bool Runtime::serve_next_call(Instant deadline) {
  while (mount_ && clock().now() < deadline) {
    if (serve_mount()) return true;
  }
  return false;
}

// False if nothing has happened.
bool Runtime::serve_mount() {
  const Mount::Served served = mount_->serve();
  if (served == Mount::Served::requests) vigil_.note_call();
  if (served == Mount::Served::unmounted) drop_mount();
  return served != Mount::Served::nothing;
}

Result<void> Runtime::work_until(absl::FunctionRef<bool()> work) {
  return run_until([&] {
    wake_ = std::min(wake_, clock().now() + std::chrono::microseconds(500));
    return work();
  });
}

Result<void> Runtime::handle(int fd) {
  if (mount_ && fd == mount_->fd()) {
    serve_mount();
  } else if (mount_ && fd == mount_->event_fd()) {
    const Result<void> outcome = mount_->on_event();
    vigil_.note_call();  // It may have answered one.
    if (!outcome) drop_mount();
    return outcome;
  } else if (fd == transport_->fd()) {
    receive_frames();
  } else if (fd == committer_->fd()) {
    const Result<void> outcome = committer_->take_outcome();
    if (!outcome) commit_failure_ = outcome.error();
    node().committed(outcome);
  } else if (fd == stored_->segments().fd()) {
    stored_->segments().take_news();
    node().note_depot_news();
  } else if (fd == control_->fd()) {
    control_->on_readable();
  } else if (fd == stop_signals_) {
    poller_.remove(fd);
    should_stop_ = true;
  }
  return {};
}

void Runtime::receive_frames() {
  for (const Frame& frame : transport_->poll()) node().receive(frame);
  transport_wake_ = transport_->wake();
}

void Runtime::step() {
  Effects effects = node().step();
  wake_ = effects.wake;
  if (effects.commit) committer_->start(*effects.commit);

  if (mount_) {
    mount_->after_step(effects);
    wake_ = std::min(wake_, mount_->wake());
    if (mount_->wants_requests() != takes_requests_) {
      takes_requests_ = !takes_requests_;
      poller_.change(mount_->fd(), takes_requests_ ? std::uint32_t{EPOLLIN} : 0);
    }
  } else if (effects.withdraw || !effects.tidied.empty()) {
    if (effects.withdraw) node().withdrawn();
    if (!effects.tidied.empty()) node().volume().note_dropped();
    wake_ = Instant::min();
  }

  if (effects.contacts) transport_->set_contacts(contacts_ = *effects.contacts);
  for (Frame& frame : effects.sends) transport_->send(std::move(frame));
  if (effects.contacts || !effects.sends.empty()) transport_wake_ = transport_->wake();

  wake_ = std::min(wake_, control_->advance());
  if (metrics_) metrics_->update(context_);
}

Result<void> Runtime::mount(const std::filesystem::path& path) {
  Result<std::unique_ptr<Mount>> mount = Mount::open(node(), clock(), ids_, path);
  PATCHFS_TRY(mount);
  PATCHFS_TRY(poller_.add((*mount)->fd()));
  PATCHFS_TRY(poller_.add((*mount)->event_fd()));
  mount_ = *std::move(mount);
  mount_point_ = path;
  takes_requests_ = true;
  time_calls();
  return {};
}

void Runtime::drop_mount() {
  poller_.remove(mount_->fd());
  poller_.remove(mount_->event_fd());
  takes_requests_ = false;
  mount_.reset();
  mount_point_.reset();
  should_stop_ = true;
}

Result<void> Runtime::stop() {
  Result<void> closed;
  if (mount_) {
    mount_->begin_close();
    closed = run_until([this] { return !mount_ || mount_->is_closed(); });
    if (closed && mount_ && !mount_->is_written_back()) {
      closed =
          fail(std::errc::timed_out,
               "stores to shared mappings may be lost, as they could not be collected in time\n"
               "All other changes are saved. Check the files that programs had mapped.");
    }
    if (mount_) drop_mount();
  }

  // Earlier failures do not count: the disk gets one more try.
  commit_failure_.reset();
  if (!node().commit_error()) node().save_traffic();
  const CommitId flushed = node().flush();
  PATCHFS_TRY(run_until([&] { return node().durable() >= flushed || commit_failure_; }));
  if (node().durable() >= flushed || !commit_failure_) return closed;
  return fail(commit_failure_->code, "the latest changes are lost, as they could not be saved: {}",
              commit_failure_->what);
}

}  // namespace patchfs
