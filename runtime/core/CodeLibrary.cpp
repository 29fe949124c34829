#include "runtime/core/CodeLibrary.h"

#include "runtime/support/Fail.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace rlx {

CodeLibrary::CodeLibrary(Bytes sharedObject)
    : file_(memfd_create("rlx-kernels", MFD_CLOEXEC)), handle_(nullptr, dlclose) {
  if (!file_ ||
      write(file_.get(), sharedObject.data(), sharedObject.size()) != std::ssize(sharedObject))
    failWithErrno("cannot load the plan's code");
  handle_.reset(dlopen(file_.procPath().c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle_)
    fail("cannot load the plan's code: {}", dlerror());
}

void *CodeLibrary::address(const std::string &symbol) const {
  void *found = dlsym(handle_.get(), symbol.c_str());
  if (!found)
    fail("the plan's code lacks the kernel {}", symbol);
  return found;
}

} // namespace rlx
