#include "sync/knock.h"

#include "core/units.h"
#include "sync/wire.h"

namespace patchfs {

Bytes knock(const Member& newcomer, std::optional<NodeId> replaces, std::optional<NodeId> founder) {
  return to_frame({Knock{newcomer, replaces, founder}});
}

Result<Welcome> read_answer(ByteView frame) {
  const Result<Envelope> answer = from_frame(frame);
  if (!answer)
    return fail(answer.error().code, "the sponsor's answer is no use: {}", answer.error().what);
  if (const auto* welcome = std::get_if<Welcome>(&answer->body)) return *welcome;
  if (const auto* refusal = std::get_if<Refusal>(&answer->body)) {
    return fail(std::errc::permission_denied,
                "{}\nRun `sitectl invite DIR` on the sponsor for a new token.",
                printable(refusal->reason));
  }
  return fail(std::errc::bad_message, "the sponsor's answer is neither yes nor no");
}

}  // namespace patchfs
