// One group commit, as a node hands it to its host.
#pragma once

#include <cstdint>

#include "chunks/chunk_store.h"
#include "store/database.h"

namespace patchfs {

// Commits are numbered from 1 at each start.
enum class CommitId : std::uint64_t {};

// Borrows from its node until Node::committed.
struct Commit {
  Database* database = nullptr;
  ChunkWork* chunks = nullptr;
  const WriteSet* rows = nullptr;

  // Data files first, then the database. Durable on success. Runs on any thread.
  [[nodiscard]] Result<void> run() const;
};

}  // namespace patchfs
