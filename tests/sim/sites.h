// Three sites in one process, for the tests of membership.
#pragma once

#include <catch2/catch.hpp>

#include "sim/cluster.h"

namespace patchfs::sim {

struct ThreeSites {
  // So that what comes next is stamped later.
  void write(Host& host, Path path, ByteView bytes) {
    REQUIRE(host.kernel().write_file(path, bytes));
    cluster.run_for(std::chrono::seconds(1));
  }

  Result<Remover::Phase> remove(Host& by, const Host& member,
                                Remover::Manner manner = Remover::Manner::careful) {
    PATCHFS_TRY(by.remove(member.id(), manner));
    cluster.run_until("the removal ends", [&] { return !by.is_removing(); });
    return by.removal();
  }

  // What the host shows, as a scenario would expect it. Copies lose their dates.
  static std::string tree_at(Host& host) {
    std::string text = describe(host.kernel().list_tree().value());
    for (std::size_t at = 0; (at = text.find("-2030", at)) != std::string::npos;) {
      text.erase(at, sizeof "-YYYYMMDD-HHMMSS" - 1);
    }
    return text;
  }

  static std::string outcast(const Host& host) { return host.inspect().status().outcast; }

  Cluster cluster{1};
  Host& oslo = cluster.add("oslo");
  Host& lima = cluster.add("lima");
  Host& pune = cluster.add("pune");
};

}  // namespace patchfs::sim
