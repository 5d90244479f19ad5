// Frames into a live node: as raw bytes, and as what members with real keys could say.
#include "chunks/sealed_chunk.h"
#include "sync/knock.h"
#include "tests/fuzz/forger.h"
#include "tests/fuzz/strange.h"
#include "tests/fuzz/targets.h"
#include "tree/apply.h"
#include "volume/volume.h"

namespace patchfs::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxTurns = 48;

// The first byte of a raw input.
enum class Way : std::uint8_t { member, token, stranger, item, stream, patch, count };

Chunk chunk_of(ByteView plain) {
  return {seal_chunk(volume_key(), volume_key().chunk_id(plain), plain)};
}

// Whatever it was told, the node must go on working, and start again from its disk.
void check_alive(Rig& rig) {
  for (const bool edit : {true, false}) {
    rig.pass(3s);
    std::ignore = rig.node().status();
    std::ignore = rig.node().lagging(rig.node().sync_point());
    if (rig.node().is_ready()) {
      tour(rig.node().volume(), edit);
      rig.node().set({0});
    }
    rig.pass(3s);
    if (edit) rig.restart();
  }
}

class Conversation {
 public:
  Conversation(Rig& rig, Input& input) : rig_(rig), input_(input) {}

  void run() {
    for (std::size_t turn = 0; turn < kMaxTurns && !input_.empty(); ++turn) {
      Speaker& speaker = speakers_[input_.below(speakers_.size())];
      take_turn(speaker, speaker.forger.number);
    }
    check_alive(rig_);
  }

 private:
  struct Speaker {
    Forger forger;
    Patch last;
    std::uint64_t promises = 0;
  };

  void take_turn(Speaker& speaker, std::size_t peer) {
    switch (input_.below(16)) {
      case 0: return rig_.say(peer, {report()});
      case 1:
      case 2:
      case 3: return rig_.say(peer, {promise(speaker)});
      case 4: return rig_.say(peer, {Want{{chunk()}, input_.flag() ? 1 : std::optional<int>()}});
      case 5: return rig_.say(peer, {Lack{chunk()}});
      case 6: return rig_.stream_item(peer, encode(Item{chunk_of(strange_content(input_))}));
      case 7: return rig_.pass(input_.one_of({300ms, 2000ms, 6000ms}));
      case 8: return act_locally();
      default: return send_batch(speaker);
    }
  }

  void act_locally() {
    if (input_.rarely()) {
      rig_.pass(1s);
      rig_.restart();
    } else if (input_.rarely()) {
      rig_.receive(rig_.token_key(), knock(member(input_.below(kMembers + 1))));
    } else if (rig_.node().is_ready()) {
      tour(rig_.node().volume(), input_.flag());
    }
    rig_.settle();
  }

  ChunkId chunk() { return volume_key().chunk_id(strange_content(input_)); }

  Report report() {
    Report report = rig_.usual_report();
    if (input_.flag()) return report;
    report.stream = input_.number();
    if (input_.rarely()) report.received = input_.number();
    if (input_.rarely()) report.credit = input_.number();
    if (input_.rarely()) report.copy_after = input_.some_bytes();
    report.full = input_.rarely();
    report.partial = input_.rarely();
    report.serial = input_.number();
    for (LogReport& log : report.logs) {
      log = {log.node, input_.number(), input_.number(), input_.number(), input_.flag()};
      if (input_.rarely()) log.chain.emplace();
      log.hops = input_.byte();
      log.imports = input_.flag();
    }
    return report;
  }

  SignedPromise promise(Speaker& speaker) {
    Promise promise{++speaker.promises, speaker.forger.held, speaker.last.stamp, kEndOfTime, true};
    if (input_.flag()) promise.highest = strange_stamp(input_);
    if (input_.rarely()) promise.settled = strange_stamp(input_);
    if (input_.rarely()) promise.position = input_.number();
    return speaker.forger.sign(promise);
  }

  void send_batch(Speaker& speaker) {
    const std::size_t peer = speaker.forger.number;
    Speaker next = speaker;
    std::vector<Bytes> patches(1 + input_.below(3));
    for (Bytes& bytes : patches) {
      next.last = strange_patch(input_, rig_.node().tree(), identity(peer).id(), next.last);
      if (input_.byte() > 240) next.last.needs = {{strange_node(input_), input_.number()}};
      if (input_.rarely()) next.last.chunks = {chunk()};
      bytes = encode(next.last);
    }
    // Without its chunks, a patch would wait, and all of its log behind it.
    if (!input_.rarely()) {
      for (const int length : {1024, 512, 256}) rig_.say(peer, {chunk_of(Bytes(length, 'x'))});
    }
    rig_.stream_item(peer, next.forger.batch(std::move(patches)));

    rig_.say(peer, {rig_.usual_report()});
    rig_.pass(1s);
    if (rig_.report_to(peer).of(identity(peer).id()).held == next.forger.held) speaker = next;
  }

  Rig& rig_;
  Input& input_;
  std::array<Speaker, kMembers - 1> speakers_{{{{1}}, {{2}}}};
};

RecordPart strange_record(Input& input) {
  MemoryTree tree;
  Patch last{.id = {9, 1}, .change = Create{.mode = S_IFDIR}};
  if (!input.rarely()) apply(last, tree);
  for (std::size_t count = input.below(8); count > 0; --count) {
    last = strange_patch(input, tree, identity(1).id(), last);
    if (is_well_formed(last)) apply(last, tree);
  }

  RecordEnd end;
  if (input.rarely()) end.record.settled = strange_stamp(input);
  end.highest = input.rarely() ? strange_stamp(input) : end.record.settled;
  std::vector<Bytes> strings;
  tree.scan({}, {}, [&](Row row) {
    strings.insert(strings.end(), {Bytes(row.key), Bytes(row.value)});
    end.record.digest += digest_of(row);
    return true;
  });
  for (std::size_t number = 0; number < kMembers; ++number) {
    Log log{member(number)};
    for (std::uint64_t* field : {&log.held, &log.shown, &log.retired, &log.dropped}) {
      if (input.byte() > 240) *field = input.number();
    }
    if (input.rarely()) log.floor = log.held_stamp = strange_stamp(input);
    if (!input.rarely()) end.logs.push_back(log);
  }
  return {{}, compress_strings(std::move(strings)), std::move(end)};
}

}  // namespace

void fuzz_frame(ByteView bytes) {
  Input input(bytes);
  const auto way = static_cast<Way>(input.below(static_cast<std::size_t>(Way::count)));
  const Bytes rest(input.rest());
  std::ignore = read_answer(rest);
  Rig rig;
  switch (way) {
    case Way::member: rig.receive(member(1).transport_key, rest); break;
    case Way::token: rig.receive(rig.token_key(), rest); break;
    case Way::item: rig.stream_item(1, rest); break;
    case Way::stream: rig.stream(1, rest); break;
    case Way::patch: rig.stream_item(1, Forger{1}.batch({rest})); break;
    default: rig.receive(member(kMembers).transport_key, rest);
  }
  check_alive(rig);
}

std::vector<Bytes> frame_examples() {
  const Report report = Rig().usual_report();
  const Chunk chunk = chunk_of("text");
  std::vector<Bytes> examples{make_key(Way::token, knock(member(kMembers))),
                              make_key(Way::item, encode(Item{chunk}))};
  for (const Envelope& envelope :
       {Envelope{report}, Envelope{chunk}, Envelope{Want{{{}}}}, Envelope{Lack{{1}}},
        Envelope{Piece{1, 1, 1, "text"}}, Envelope{Forger{1}.sign({1})}, Envelope{Refusal{"no"}},
        Envelope{Welcome{Secret{1}, member(1), member(2)}}}) {
    examples.push_back(make_key(Way::member, to_frame(envelope)));
  }
  Rig rig;
  for (const Bytes& choices : random_examples()) {
    Input input(choices);
    const Bytes patch = encode(strange_patch(input, rig.node().tree(), identity(1).id(), {}));
    const Bytes item = Forger{1}.batch({patch});
    examples.push_back(make_key(Way::patch, patch));
    examples.push_back(make_key(Way::stream, static_cast<std::uint32_t>(item.size()), item));
  }
  return examples;
}

void fuzz_peers(ByteView bytes) {
  Input input(bytes);
  Rig rig;
  Conversation(rig, input).run();
}

void fuzz_sponsor(ByteView bytes) {
  Input input(bytes);
  Rig rig(Rig::Role::newcomer);
  rig.stream_item(1, encode(Item{strange_record(input)}));
  Conversation(rig, input).run();
}

}  // namespace patchfs::fuzz
