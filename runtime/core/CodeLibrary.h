#pragma once

#include "runtime/support/File.h"

#include <memory>

namespace rlx {

/// A shared object loaded from memory.
class CodeLibrary {
public:
  explicit CodeLibrary(Bytes sharedObject);

  template <class Function> Function *find(const std::string &symbol) const {
    return reinterpret_cast<Function *>(address(symbol));
  }

private:
  void *address(const std::string &symbol) const;

  /// The loader knows libraries by name, and this one's name is its descriptor's number. So the
  /// descriptor stays open while the library is loaded.
  Descriptor file_;
  std::unique_ptr<void, int (*)(void *)> handle_;
};

} // namespace rlx
