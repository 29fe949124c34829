#pragma once

#include "rlx/Error.h"

namespace rlx {

/// The chat template refused a conversation, for instance for the order of its roles. The message
/// holds the template's own reason. The request is at fault, not the model.
class ChatRefused : public Error {
public:
  using Error::Error;
};

} // namespace rlx
