#include <unistd.h>

#include <catch2/catch.hpp>

#include "mount/mappings.h"

namespace patchfs {
namespace {

using namespace std::literals;

constexpr FileId kFile{7};

// A file that is open, and that a change to it finds 4 bytes long.
struct Watching {
  Watching() {
    mappings.opened(kFile);
    mappings.watch(kFile);
  }

  void read(ByteView bytes) {
    Pieces pieces;
    pieces.add(std::make_shared<const Bytes>(bytes), 0, bytes.size());
    mappings.note_read(kFile, 0, pieces);
  }

  void show(FileId stale = kFile) {
    mappings.will_show([](FileId) { return 4; });
    mappings.shown(std::array{stale});
  }

  // With dots for what is left alone.
  Bytes write_back(ByteView pages, std::uint64_t known_size = kMaxFileBytes) {
    Bytes written(pages.size(), '.');
    for (const auto& [offset, bytes] : mappings.stores_in(kFile, 0, pages, known_size)) {
      written.replace(offset, bytes.size(), bytes);
      mappings.note_written(kFile, offset, bytes);
    }
    return written;
  }

  Mappings mappings;
};

TEST_CASE_METHOD(Watching, "of an old page, only what was stored is written") {
  read("abcd");
  CHECK(write_back("Xbcd") == "Xbcd");
  show();
  CHECK(write_back("XbYZ") == "..YZ");
  mappings.taken_in();
  CHECK(write_back("abYZ") == "a...");
  mappings.forget_changes();
  CHECK(write_back("abYZ") == "abYZ");
}

TEST_CASE_METHOD(Watching, "a page that is not old is written whole") {
  read("abcd");
  SECTION("it was read again") {
    show();
    read("efgh");
  }
  SECTION("it was overwritten") {
    show();
    mappings.note_written(kFile, 0, "abcd" + Bytes(getpagesize(), '\0'));
  }
  SECTION("the change was to another file") { show(FileId{8}); }
  CHECK(write_back("abcd") == "abcd");
}

TEST_CASE_METHOD(Watching, "past the end that the kernel may have, all but zeros is written") {
  constexpr ByteView kPage = "a\0cd\0\0X\0"sv;
  CHECK(write_back(kPage, 4) == "a\0cd..X."sv);
  show();
  CHECK(write_back(kPage) == "a\0cd..X."sv);
  CHECK(write_back(kPage, 6) == "a\0cd..X."sv);
  CHECK(write_back(Bytes(getpagesize() + 1, '\0')).ends_with(".\0"sv));
  mappings.taken_in();
  CHECK(write_back(kPage) == kPage);
}

TEST_CASE_METHOD(Watching, "whole pages beside an old one are written in one piece") {
  const std::size_t page = getpagesize();
  read(Bytes(page, 'a'));
  show();
  const Bytes pages(3 * page, 'a');
  const auto stores = mappings.stores_in(kFile, 0, pages, kMaxFileBytes);
  REQUIRE(stores.size() == 1);
  CHECK(stores.front().offset == page);
  CHECK(stores.front().bytes.size() == 2 * page);
}

}  // namespace
}  // namespace patchfs
