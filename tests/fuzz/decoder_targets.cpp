// Tokens, sealed chunks, damaged segments and control requests.
#include <random>

#include "chunks/sealed_chunk.h"
#include "core/address.h"
#include "daemon/requests.h"
#include "store/store.h"
#include "sync/token.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

namespace patchfs::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr ChunkId kChunk{1};

// As a key holder could seal it, whatever is inside the box.
Bytes boxed(ByteView inside) {
  const Bytes box = volume_key().seal(inside, view(kChunk));
  const Bytes checked = make_key(static_cast<std::uint32_t>(box.size()), kChunk, box);
  return make_key(checked, checksum(checked));
}

struct SmallStore {
  void commit() {
    ChunkWork& work = chunks.freeze();
    PATCHFS_ASSERT((Commit{&database, &work, &store.freeze()}.run().has_value()));
    store.thaw();
    chunks.thaw();
  }

  // Rewrites a segment with some bytes cut out, and others in their place.
  void damage(Input& input) {
    const std::vector<SegmentId> all = segments.list().value();
    if (all.empty()) return;
    const SegmentId segment = all[input.below(all.size())];
    Bytes bytes = segments.read(segment, 0, segments.size(segment).value()).value();
    segments.lose(segment);
    if (input.rarely()) return;
    const std::size_t at = bytes.size() * input.byte() / UINT8_MAX;
    const ByteView other = input.bytes(input.below(8));
    bytes.replace(at, input.flag() ? other.size() : input.number(), other);
    PATCHFS_ASSERT(segments.append(segment, bytes).has_value());
  }

  MemoryDatabase database;
  MemorySegments segments;
  Store store{database};
  ChunkStore chunks{
      store.rows(), segments, &volume_key(), {.segment_bytes = 600, .cache_bytes = 0}};
};

}  // namespace

void fuzz_token(ByteView bytes) {
  std::ignore = parse_contact(bytes);
  // These have a right checksum, whatever their length.
  const auto summed = [&](const Bytes& prefix) {
    return prefix +
           hex(make_key(bytes, static_cast<std::uint32_t>(checksum(bytes, checksum(prefix)))));
  };
  for (const Bytes& text : {Bytes(bytes), summed("patchfs1x"), summed("patchfs1r")}) {
    const Result<Token> token = parse_token(text);
    if (!token) continue;
    PATCHFS_ASSERT(parse_token(to_text(*token)).value().sponsors == token->sponsors);
    for (const Contact& sponsor : token->sponsors) {
      const Result<Address> address = parse_address(sponsor.address);
      PATCHFS_ASSERT(!address || parse_address(address->text()) == *address);
    }
  }
}

std::vector<Bytes> token_examples() {
  const auto body = [](ByteView address) {
    return make_key(Bytes(64, 'k'), static_cast<std::uint16_t>(address.size()), address);
  };
  return {to_text(Token{{1}, {{{2}, "127.0.0.1:7000"}}}), body("[::1]:7000"),
          body("localhost:7000")};
}

void fuzz_chunk(ByteView bytes) {
  for (const Bytes& sealed : {Bytes(bytes), boxed(bytes)}) {
    if (!stated_chunk_id(sealed)) continue;
    const std::optional<Bytes> plain = open_chunk(volume_key(), sealed);
    PATCHFS_ASSERT(!plain || plain->size() <= kMaxChunkBytes);
  }
  const ByteView plain = bytes.substr(0, kMaxChunkBytes);
  PATCHFS_ASSERT(open_chunk(volume_key(), seal_chunk(volume_key(), kChunk, plain)) == plain);
}

std::vector<Bytes> chunk_examples() {
  const Bytes frame = compress_strings({Bytes(500, 'x')});
  return {seal_chunk(volume_key(), kChunk, "text"),
          make_key(std::uint8_t{0}, std::uint32_t{4}, ByteView("text")),
          make_key(std::uint8_t{1}, static_cast<std::uint32_t>(frame.size()), frame)};
}

void fuzz_segments(ByteView bytes) {
  Input input(bytes);
  SmallStore small;
  std::map<ChunkId, Bytes> retained;
  while (!input.empty()) {
    const Bytes plain(200, static_cast<char>(input.below(16)));
    const ChunkId id = volume_key().chunk_id(plain);
    switch (input.below(6)) {
      case 0:
      case 1:
        small.chunks.add(plain, id);
        if (retained.emplace(id, plain).second) small.chunks.retain(id);
        break;
      case 2:
        if (retained.erase(id) > 0) small.chunks.release(id);
        break;
      case 3: small.damage(input); break;
      case 4: small.chunks.compact(); break;
      default: small.commit();
    }
  }
  std::uint64_t unread = 0;
  for (const auto& [id, plain] : retained) {
    const auto read = small.chunks.read(id);
    PATCHFS_ASSERT(!read || **read == plain);
    unread += read ? 0 : 1;
  }
  PATCHFS_ASSERT(small.chunks.usage().missing_chunks == unread);
}

void fuzz_control(ByteView bytes) {
  Rig rig;
  const std::filesystem::path directory = "state";
  const NodeSettings settings{"127.0.0.1:1"};
  const std::optional<std::filesystem::path> mount_point;
  Requests requests({rig.node(), rig.clock(), directory, settings, mount_point,
                     [](const NodeSettings&) { return Result<void>(); }});
  const auto job = requests.start(bytes);
  // A sync rightly waits for ever, since the peers are silent.
  for (int turns = 0; turns < 12; ++turns) {
    std::string lines;
    if (!job->advance(lines)) {
      PATCHFS_ASSERT(lines.starts_with(R"({"result":)") || lines.starts_with(R"({"error":)"));
      PATCHFS_ASSERT(lines.find('\n') == lines.size() - 1);
      return;
    }
    rig.pass(3s);
  }
}

std::vector<Bytes> control_examples() {
  std::vector<Bytes> examples;
  for (const char* rest :
       {R"("status")", R"("conflicts")", R"("get")", R"("verify")",
        R"("invite","expires_ms":60000)", R"("sync","timeout_ms":5)",
        R"("set","key":"history","value":"1h 30.5m")", R"("pin","path":[97,47,255])", R"("usage")",
        R"("locks")", R"("unlock","path":[97])", R"("log","path":[97])",
        R"("create snapshot","name":[97])",
        R"("restore","path":[],"to":[97],"at":[],"time":[1900000000,0],"delete":true)",
        R"("set","key":"max-absence","value":"9d")"}) {
    examples.push_back(fmt::format(R"({{"version":{},"command":{}}})", kControlVersion, rest));
  }
  return examples;
}

std::vector<Bytes> random_examples() {
  std::mt19937 random;
  std::vector<Bytes> examples;
  for (std::size_t length = 64; length <= 1024; length += 64) {
    std::ranges::generate(examples.emplace_back(length, '\0'),
                          [&] { return static_cast<char>(random()); });
  }
  return examples;
}

}  // namespace patchfs::fuzz
