#pragma once

#include "store/database.h"

namespace patchfs {

// For tests and the simulator, on one thread. As with LMDB, reads show a commit only after
// `refresh`, so whoever restarts a node over it calls that first.
class MemoryDatabase final : public Database {
 public:
  [[nodiscard]] std::optional<ByteView> get(Table table, ByteView key) const override;
  [[nodiscard]] std::optional<Row> first(Table table, ByteView from, ByteView until) const override;
  [[nodiscard]] Result<void> commit(std::initializer_list<const WriteSet*> sets) override;
  void refresh() override;

 private:
  std::array<absl::btree_map<Bytes, Bytes, std::less<>>, kTableCount> tables_;
  WriteSet committed_;  // Durable, and not yet shown.
};

}  // namespace patchfs
