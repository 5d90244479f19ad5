// The jobs that answer requests. requests.h describes their lines.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "daemon/requests.h"
#include "node/pinner.h"
#include "node/remover.h"

namespace patchfs::tasks {

using Context = Requests::Context;
using Task = std::unique_ptr<ControlServer::Job>;

Task answer(nlohmann::json result);
Task refuse(std::string why);
Task answer_once_durable(const Context& context, nlohmann::json result);

// Its progress and its result name the members that lag. Only a timeout leaves any in the result.
Task sync(const Context& context, Node::Whom whom, Instant deadline);
// Each report names the broken files that were found since the one before.
Task verify(const Context& context);
Task remove(const Context& context, const Remover& remover);
Task pin(const Context& context, Pinner pinner);

}  // namespace patchfs::tasks
