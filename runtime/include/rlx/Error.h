#pragma once

#include <stdexcept>

namespace rlx {

/// What the library throws. The message names the cause, in words meant for the user.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace rlx
