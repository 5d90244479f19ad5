#include "sync/stream.h"

#include <catch2/catch.hpp>

namespace patchfs {
namespace {

struct Stream {
  Stream() {
    for (const std::size_t size : {0, 1, 300, 5, 40}) sent.push_back({Chunk{Bytes(size, 'x')}});
  }

  std::vector<Piece> cut(std::size_t piece_bytes) {
    std::vector<Piece> pieces;
    std::size_t next = 0;
    const auto source = [&] {
      return next < sent.size() ? std::optional(sent[next++]) : std::nullopt;
    };
    while (const auto piece = outlet.next(piece_bytes, source)) pieces.push_back(*piece);
    return pieces;
  }

  Result<void> accept(const Piece& piece, std::size_t max_item_bytes = kMaxItemBytes) {
    return inlet.accept(piece, max_item_bytes, [&](Item item) {
      received.push_back(std::move(item));
      return Result<void>();
    });
  }

  Outlet outlet{1, 7};
  Inlet inlet{1};
  std::vector<Item> sent;
  std::vector<Item> received;
};

TEST_CASE_METHOD(Stream, "items arrive whole however they are cut") {
  for (const Piece& piece : cut(GENERATE(1, 3, 64, 1000))) REQUIRE(accept(piece));
  CHECK(accept(outlet.probe()));
  CHECK(received == sent);
}

TEST_CASE_METHOD(Stream, "a stream ends at anything but its next piece") {
  std::vector<Piece> pieces = cut(16);
  REQUIRE(accept(pieces[0]));
  SECTION("a gap") { CHECK_FALSE(accept(pieces[2])); }
  SECTION("a repeat") { CHECK_FALSE(accept(pieces[0])); }
  SECTION("a lost tail") { CHECK_FALSE(accept(outlet.probe())); }
  SECTION("a sender that began again") {
    ++pieces[1].run;
    CHECK_FALSE(accept(pieces[1]));
  }
}

TEST_CASE_METHOD(Stream, "pieces of an earlier stream are ignored") {
  Piece piece = cut(1000).front();
  ++piece.stream;
  CHECK(accept(piece));
  CHECK(received.empty());
}

TEST_CASE_METHOD(Stream, "an item past the limit is refused by its length alone") {
  const Result<void> outcome = accept(cut(32).front(), 100);
  REQUIRE_FALSE(outcome);
  CHECK(outcome.error().code == std::errc::bad_message);
}

}  // namespace
}  // namespace patchfs
