#include "mount/mount.h"

#include <algorithm>

#include "mount/backlog.h"
#include "mount/calls.h"
#include "mount/handshake.h"
#include "mount/mount_point.h"
#include "mount/session.h"

namespace patchfs {
namespace {

constexpr int kRequestsPerTurn = 64;
constexpr Duration kClosePatience = std::chrono::seconds(5);  // Without a page arriving.

fuse_lowlevel_ops operations() {
  fuse_lowlevel_ops all{.init = on_handshake};
  add_name_calls(all);
  add_attribute_calls(all);
  add_data_calls(all);
  add_lock_calls(all);
  return all;
}

}  // namespace

// In this order, so that every request is answered before the notifier is waited for, and that
// before the unmount.
struct Mount::Parts {
  Parts(Node& node, const Clock& clock, const LocalIds& ids)
      : context{node, node.volume(),           clock,           coherence, waiters, locks, notifier,
                ids,  SideDoor(node.volume()), CallTimer(clock)},
        coherence(notifier, node.volume(), clock, [&node] { node.withdrawn(); }),
        waiters(node, clock, coherence),
        locks(node.volume().locks(), coherence) {}

  [[nodiscard]] bool is_closing() const { return close_deadline != Instant::max(); }
  [[nodiscard]] bool must_wait(Message message) const;
  // Runs the request, unless it must wait.
  bool try_handle(Message message);
  // Returns whether it ran any.
  bool try_backlog();
  Served serve(bool ends_at_read);

  Context context;
  std::optional<Session> session;
  Notifier notifier;
  Coherence coherence;
  Waiters waiters;
  LockWaiters locks;
  std::optional<Backlog> backlog;

  int unconfirmed_drops = 0;
  bool is_step_due = false;
  bool is_written_back = false;
  Instant close_deadline = Instant::max();
};

bool Mount::Parts::must_wait(Message message) const {
  const Coherence::Gate gate = coherence.gate();
  const bool is_awaited = message.moves_pages() || notifier.is_asking(message.thread());
  const bool passes = gate == Coherence::Gate::open || message.is_housekeeping() ||
                      (gate == Coherence::Gate::pages_only && is_awaited);
  // While commits fail, no change may be shown for long.
  const bool is_barred = message.is_direct_write() &&
                         coherence.bars_direct_writes(message.file()) &&
                         !context.node.commit_error();
  // The kernel bounds the dirty pages, and so how far they overfill the buffer.
  const bool may_overfill = is_closing() && message.is_writeback() && !context.node.awaits_disk();
  return !passes || is_barred || (message.is_getattr() && coherence.is_rising(message.file())) ||
         (message.changes_volume() && context.node.is_congested() && !may_overfill) ||
         (message.adds_data() && context.node.awaits_room());
}

bool Mount::Parts::try_handle(Message message) {
  // Closing waits for the answers to these, and there might always be one more.
  if (is_written_back && !message.is_writeback() &&
      (message.changes_volume() || message.is_fsync())) {
    message.refuse(session->fd(), std::errc::not_connected);
    return true;
  }
  if (must_wait(message)) return false;
  if (is_closing() && (is_written_back ? message.is_writeback() : message.moves_pages())) {
    close_deadline = context.clock.now() + kClosePatience;
  }
  context.message = message;
  session->dispatch(message);
  context.message = {};
  if (context.thrown) std::rethrow_exception(std::exchange(context.thrown, nullptr));
  return true;
}

bool Mount::Parts::try_backlog() {
  return backlog->offer([this](Message message) { return try_handle(message); });
}

Mount::Served Mount::Parts::serve(bool ends_at_read) {
  Served served = Served::nothing;
  for (int i = 0; i < kRequestsPerTurn && !backlog->is_full(); ++i) {
    const Result<Message> message = session->receive();
    if (!message) {
      return message.error().code == std::errc::resource_unavailable_try_again ? served
                                                                               : Served::unmounted;
    }
    served = Served::requests;
    context.timer.begin(*message);
    if (!try_handle(*message)) backlog->hold(*message);
    if (ends_at_read && message->is_read()) break;
  }
  return served;
}

Result<Shield> Mount::prepare(const std::filesystem::path& path) {
  return prepare_mount_point(path);
}

Result<std::unique_ptr<Mount>> Mount::open(Node& node, const Clock& clock, const LocalIds& ids,
                                           const std::filesystem::path& path) {
  // Once we are mounted, resolving it could ask us.
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) {
    return fail(static_cast<std::errc>(error.value()), "cannot mount on {}: {}", path.string(),
                error.message());
  }
  auto parts = std::make_unique<Parts>(node, clock, ids);
  Result<Session> session = Session::mount(real, operations(), device_io(), &parts->context);
  PATCHFS_TRY(session);
  Result<Descriptor> device = session->clone();
  PATCHFS_TRY(device);
  PATCHFS_TRY(parts->notifier.start(*std::move(device), real));
  parts->backlog.emplace(session->fd());
  parts->context.session = session->get();
  parts->session = *std::move(session);
  return std::unique_ptr<Mount>(new Mount(std::move(parts)));
}

Mount::Mount(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Mount::~Mount() = default;

void Mount::leave_mounted() { parts_->session->leave_mounted(); }

void Mount::time_calls(CallTimer::Observer observer) {
  parts_->context.timer.set_observer(std::move(observer));
}

int Mount::fd() const { return parts_->session->fd(); }

bool Mount::wants_requests() const { return !parts_->backlog->is_full(); }

// Reading ahead is planned in steps, so one follows each read. But the step that shows a change
// must not overtake the pages that its withdrawal wrote back.
Mount::Served Mount::serve() {
  return parts_->serve(/*ends_at_read=*/!parts_->coherence.is_withdrawing());
}

int Mount::event_fd() const { return parts_->notifier.event_fd(); }

bool Mount::awaits_event() const { return parts_->notifier.is_busy(Notifier::Line::writes); }

Result<void> Mount::on_event() {
  PATCHFS_TRY(parts_->notifier.on_event());
  parts_->try_backlog();  // Before the next append holds up the same requests.
  return {};
}

void Mount::after_step(const Effects& effects) {
  parts_->coherence.after_step(effects.shown, effects.withdraw);
  if (!effects.tidied.empty())
    parts_->coherence.drop(effects.tidied, [this] { ++parts_->unconfirmed_drops; });
  const bool unlocked = parts_->locks.after_step();
  const bool read = parts_->waiters.after_step(effects.fetched);
  const bool handled = parts_->try_backlog();
  parts_->is_step_due = read || unlocked || handled;
  // The pages that a drop wrote back may still be queued, in the kernel or here.
  if (parts_->unconfirmed_drops == 0 || parts_->backlog->holds_up_writeback()) return;
  if (parts_->serve(/*ends_at_read=*/false) == Served::unmounted) return;
  parts_->is_step_due = true;
  if (parts_->backlog->holds_up_writeback()) return;
  for (; parts_->unconfirmed_drops > 0; --parts_->unconfirmed_drops)
    parts_->context.volume.note_dropped();
}

Instant Mount::wake() const {
  if (parts_->is_step_due) return parts_->context.clock.now();
  return std::min({parts_->coherence.wake(), parts_->waiters.wake(), parts_->close_deadline});
}

void Mount::begin_close() {
  parts_->close_deadline = parts_->context.clock.now() + kClosePatience;
  Notices notices;
  notices.write_back();
  parts_->notifier.send(Notifier::Line::general, std::move(notices),
                        [this] { parts_->is_written_back = true; });
}

bool Mount::is_written_back() const {
  const bool has_given_up = parts_->context.clock.now() >= parts_->close_deadline;
  return parts_->is_written_back && !parts_->backlog->holds_up_writeback() &&
         !(has_given_up && parts_->session->has_requests());
}

// The kernel may only have queued the pages when it reports them written.
bool Mount::is_closed() const {
  return parts_->context.clock.now() >= parts_->close_deadline ||
         (parts_->is_written_back && parts_->backlog->empty() && !awaits_event() &&
          !parts_->waiters.awaits_commit() && !parts_->session->has_requests());
}

}  // namespace patchfs
