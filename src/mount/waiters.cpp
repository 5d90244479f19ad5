#include "mount/waiters.h"

#include <climits>
#include <csignal>
#include <fstream>
#include <string>

namespace patchfs {
namespace {

// How long a read waits with no peer connected, with no bytes arriving, and at all.
constexpr Duration kOfflineTime = std::chrono::seconds(3);
constexpr Duration kFetchTime = std::chrono::seconds(10);
constexpr Duration kLongestTime = std::chrono::seconds(60);
constexpr Duration kHopelessTime = std::chrono::milliseconds(500);
constexpr Duration kCheckInterval = std::chrono::milliseconds(100);

// The kernel turns any fatal signal into a SIGKILL that is pending for each thread.
bool is_being_killed(pid_t thread) {
  std::ifstream status(fmt::format("/proc/{}/status", thread));
  std::uint64_t pending = 0;
  for (std::string word; status >> word;) {
    if (word == "SigPnd:") status >> std::hex >> pending;
  }
  return (pending >> (SIGKILL - 1) & 1) != 0;
}

void answer_with(Request& request, const Pieces& pieces) {
  if (pieces.views().size() >= IOV_MAX) return request.answer(pieces.joined());
  std::vector<iovec> parts;
  parts.reserve(pieces.views().size());
  for (const ByteView piece : pieces.views())
    parts.push_back({const_cast<char*>(piece.data()), piece.size()});
  fuse_reply_iov(request.take(), parts.data(), static_cast<int>(parts.size()));
}

// Keeps the items that `answer` does not answer.
template <class T, class Answer>
void answer_some(std::vector<T>& items, Answer answer) {
  for (T& item : std::exchange(items, {})) {
    if (!answer(item)) items.push_back(std::move(item));
  }
}

}  // namespace

void Waiters::read(Read read) {
  node_.volume().will_read(read.file, read.offset, read.length);
  if (try_read(read)) return;
  const auto hopeless = hopeless_.find(read.file);
  if (hopeless != hopeless_.end() && clock_.now() < hopeless->second) {
    return read.request.refuse(std::errc::io_error);
  }
  read.began = clock_.now();
  reads_.push_back(std::move(read));
}

void Waiters::sync(Request request, std::optional<std::size_t> written_bytes) {
  Sync sync{std::move(request), node_.flush(), written_bytes};
  if (!try_sync(sync)) syncs_.push_back(std::move(sync));
}

bool Waiters::after_step(bool fetched) {
  answer_some(syncs_, [&](Sync& sync) { return try_sync(sync); });
  if (reads_.empty()) return false;

  const Instant now = clock_.now();
  if (fetched) fetched_ = now;
  if (!fetched && now < next_check_) return false;
  answer_some(reads_, [&](Read& read) { return try_read(read); });
  if (now >= next_check_) {
    next_check_ = now + kCheckInterval;
    absl::erase_if(hopeless_, [&](const auto& file) { return file.second <= now; });
    answer_some(reads_, [&](Read& read) { return try_give_up(read); });
  }
  return true;
}

Instant Waiters::wake() const { return reads_.empty() ? Instant::max() : next_check_; }

bool Waiters::try_read(Read& read) {
  const Result<Pieces> bytes = node_.volume().read(read.file, read.offset, read.length);
  if (!bytes && bytes.error().code == std::errc::resource_unavailable_try_again) return false;
  if (bytes && !read.is_direct) coherence_.note_read(read.file, read.offset, *bytes);
  if (read.request.accepts(bytes)) answer_with(read.request, *bytes);
  return true;
}

bool Waiters::try_give_up(Read& read) {
  const Duration patience = node_.can_fetch() ? kFetchTime : kOfflineTime;
  if (clock_.now() >=
      std::min(std::max(read.began, fetched_) + patience, read.began + kLongestTime)) {
    hopeless_[read.file] = clock_.now() + kHopelessTime;
    read.request.refuse(std::errc::io_error);
    return true;
  }
  // Programs expect no EINTR from a file, and in a page fault it would be a SIGBUS.
  if (fuse_req_interrupted(read.request.get()) != 0 && is_being_killed(read.request.caller().pid)) {
    read.request.refuse(std::errc::interrupted);
    return true;
  }
  return false;
}

bool Waiters::try_sync(Sync& sync) {
  if (node_.durable() < sync.commit) {
    const std::optional<Error>& error = node_.commit_error();
    if (error) sync.request.refuse(error->code);
    return error.has_value();
  }
  if (sync.written_bytes) {
    fuse_reply_write(sync.request.take(), *sync.written_bytes);
  } else {
    sync.request.finish({});
  }
  return true;
}

}  // namespace patchfs
