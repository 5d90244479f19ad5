#include "node/pinner.h"

#include "core/units.h"
#include "node/state.h"

namespace patchfs {
namespace {

constexpr Duration kPatience = std::chrono::seconds(10);  // Without a server, or without room.

Result<void> check_is_cache(const Node& node) {
  if (node.self().cache) return {};
  return fail(
      std::errc::operation_not_supported,
      "this node is a server, which keeps all file data\nOnly a cache pins and prefetches.");
}

auto no_such_file(ByteView path) {
  return fail(
      std::errc::no_such_file_or_directory,
      "there is no {} in the volume\nGive a path inside the mount, or from the volume's root.",
      printable(path));
}

}  // namespace

Pinner::Pinner(Node& node, Id link, Term term)
    : node_(node),
      cache_(node.state_->cache.value()),
      link_(link),
      term_(term),
      haul_(cache_.pins().root_of(node.tree(), link) ? std::vector<Id>() : std::vector{link},
            Haul::Aim::estimate) {}

Result<Pinner> Pinner::begin(Node& node, ByteView path, Term term) {
  PATCHFS_TRY(check_is_cache(node));
  node.state_->flush_volume();
  const std::optional<Id> link = node.state_->spelling().link_of(path);
  if (!link) return no_such_file(path);
  return Pinner(node, *link, term);
}

Result<std::size_t> Pinner::unpin(Node& node, ByteView path) {
  PATCHFS_TRY(check_is_cache(node));
  Cache& cache = node.state_->cache.value();
  Pins& pins = cache.pins();
  const Spelling spelling = node.state_->spelling();
  const auto is_below = [&](const Bytes& other) {
    return path.empty() || (other + '/').starts_with(Bytes(path) + '/');
  };

  std::vector<Id> going;
  for (const auto& [id, place] : pins.all()) {
    if (std::ranges::any_of(pins.paths_of(id, spelling), is_below)) going.push_back(id);
  }
  for (const Id id : going) pins.remove(id);
  cache.pantry().survey_anew();
  node.state_->work_due = {};
  if (!going.empty()) return going.size();

  const std::optional<Id> link = spelling.link_of(path);
  if (!link) return no_such_file(path);
  if (const std::optional<Id> root = pins.root_of(node.tree(), *link)) {
    return fail(
        std::errc::invalid_argument,
        "{} is pinned as a part of /{}\nUnpin that, and pin the parts that you want to keep.",
        printable(path), printable(spelling.path_of(*root)));
  }
  return 0;
}

Result<void> Pinner::end_measuring() {
  const std::uint64_t pinned = cache_.pantry().bytes();
  const std::uint64_t limit = cache_.budget().pinned();
  if (haul_.bytes() > 0 && pinned + haul_.bytes() > limit) {
    return fail(std::errc::no_space_on_device,
                "that needs {}, and this cache of {} has room for {}, as {} is pinned already\n"
                "Unpin something, or raise cache-size with `sitectl set`.",
                format_size(haul_.bytes()), format_size(cache_.budget().size_bytes),
                format_size(limit - std::min(limit, pinned)), format_size(pinned));
  }
  if (!is_live(node_.tree(), link_)) {
    return fail(std::errc::no_such_file_or_directory, "it has just been deleted");
  }
  if (term_ == Term::for_good) {
    cache_.pins().add(link_);
    cache_.pantry().survey_anew();
  } else {
    loan_ = cache_.pins().lend(link_);  // Or its end could push its beginning out.
  }
  bytes_ = haul_.bytes();
  haul_ = Haul({link_}, Haul::Aim::fetch);
  phase_ = Phase::fetching;
  progressed_ = node_.state_->environment.clock.now();
  return {};
}

Result<void> Pinner::check_fetching() {
  const Node::State& state = *node_.state_;
  const Instant now = state.environment.clock.now();
  const bool has_room = (cache_.supply().has_room() || cache_.is_making_room()) && !state.is_full();
  const bool has_server = state.replicator.has_server();
  if (std::exchange(last_here_bytes_, here_bytes()) != here_bytes() || (has_room && has_server))
    progressed_ = now;

  std::string_view cause;
  if (haul_.is_done() && haul_.lost_bytes() > 0) cause = "no server that is connected has the rest";
  if (now - progressed_ > kPatience)
    cause = has_server ? "the cache or its disk is full" : "no server is connected";
  if (cause.empty()) return {};
  return fail(std::errc::resource_unavailable_try_again, "{} of {} is here, and {}\n{}",
              format_size(here_bytes()), format_size(bytes()), cause,
              term_ == Term::for_good
                  ? "It stays pinned, and the rest is fetched when that can be done."
                  : "Run this again later.");
}

Result<bool> Pinner::advance() {
  if (const std::optional<Error>& error = node_.commit_error()) return fail(*error);
  if (phase_ >= Phase::saving) {
    if (node_.durable() >= commit_ && cache_.pantry().is_surveyed()) phase_ = Phase::done;
    return false;
  }
  if (node_.is_congested()) return false;
  const std::uint64_t wanted_before = node_.state_->fetcher.wanted_bytes();
  const Phase before = phase_;
  const bool has_more = haul_.advance(node_.tree(), cache_.pins(), cache_.supply());
  if (phase_ == Phase::fetching) PATCHFS_TRY(check_fetching());
  if (haul_.is_done() && cache_.pantry().is_surveyed()) {
    if (phase_ == Phase::measuring) {
      PATCHFS_TRY(end_measuring());
    } else {
      cache_.pantry().survey_anew();
      commit_ = node_.flush();
      phase_ = Phase::saving;
    }
  }
  const bool has_news = phase_ != before || node_.state_->fetcher.wanted_bytes() != wanted_before;
  if (has_news) node_.state_->work_due = {};
  return has_more || has_news;
}

}  // namespace patchfs
