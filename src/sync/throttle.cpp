#include "sync/throttle.h"

#include <algorithm>

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBurst = 50ms;  // What a late turn of the loop can make up for.
constexpr std::uint64_t kFramesPerSecond = 50;
constexpr std::uint64_t kMinFrameBytes = 1 * kKiB;
constexpr std::uint64_t kLongestExcessSeconds = 10;

}  // namespace

void Throttle::set_rate(std::uint64_t bytes_per_second) {
  if (std::exchange(rate_, bytes_per_second) != rate_) paid_ = {};
}

std::size_t Throttle::allowance(const Peer& peer) {
  const Instant now = clock_.now();
  std::size_t bytes = SIZE_MAX;
  const auto obey = [&](std::uint64_t rate, Instant paid) {
    bytes = std::min(bytes, paid > now ? 0 : std::max(rate / kFramesPerSecond, kMinFrameBytes));
    if (paid > now) wake_ = std::min(wake_, paid);
  };
  if (own_rate(peer) > 0) obey(rate_, paid_);
  if (peer.report.rate == 0) return bytes;
  Flow& flow = flows_[peer.node];
  // Its share varies less, so it has raised its limit.
  if (std::exchange(flow.paid_rate, peer.report.rate) < peer.report.rate / 8) flow.paid = {};
  obey(peer.report.rate, flow.paid);
  return bytes;
}

void Throttle::sent(const Peer& peer, std::size_t bytes) {
  const auto charge = [&](std::uint64_t rate, Instant& paid) {
    paid = std::max(paid, clock_.now() - kBurst) +
           Duration(bytes * std::nano::den / std::max(rate, kMinFrameBytes));
  };
  if (own_rate(peer) > 0) charge(rate_, paid_);
  if (peer.report.rate > 0) charge(peer.report.rate, flows_[peer.node].paid);
}

void Throttle::received(const Peer& peer, std::size_t bytes) {
  if (own_rate(peer) > 0) flows_[peer.node].received_bytes += bytes;
}

void Throttle::measure() {
  const Instant now = clock_.now();
  const std::uint64_t passed_ms =
      std::max<std::int64_t>((now - std::exchange(measured_, now)) / 1ms, 1);
  for (auto& [node, flow] : flows_) {
    excess_bytes_ += flow.received_bytes;
    flow.recent_rate = std::exchange(flow.received_bytes, 0) * std::milli::den / passed_ms;
  }
  excess_bytes_ -= std::min(excess_bytes_, rate_ * passed_ms / std::milli::den);
  excess_bytes_ = std::min(excess_bytes_, rate_ * kLongestExcessSeconds);
}

// It gets an equal share, and what the others leave of theirs.
std::uint64_t Throttle::rate_for(const Peer& peer) const {
  if (own_rate(peer) == 0) return 0;
  const std::uint64_t rate = rate_ - std::min(excess_bytes_ / 2, rate_ / 4 * 3);
  const auto is_rival = [&](const auto& flow) {
    return flow.first != peer.node && flow.second.recent_rate > rate_ / kFramesPerSecond;
  };
  const std::uint64_t share = rate / (1 + std::ranges::count_if(flows_, is_rival));
  std::uint64_t left = rate;
  for (const auto& flow : flows_)
    left -= is_rival(flow) ? std::min(flow.second.recent_rate, share) : 0;
  return left;
}

}  // namespace patchfs
