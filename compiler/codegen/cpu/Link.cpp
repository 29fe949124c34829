#include "compiler/codegen/cpu/Backend.h"
#include "runtime/support/Fail.h"
#include "runtime/support/File.h"

#include "lld/Common/Driver.h"
#include "llvm/Support/FileUtilities.h"

#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

LLD_HAS_DRIVER(elf)

namespace rlxc::cpu {

std::string linkSharedObject(llvm::StringRef object) {
  const rlx::Descriptor input(memfd_create("kernels.o", MFD_CLOEXEC));
  if (!input || write(input.get(), object.data(), object.size()) != std::ssize(object))
    rlx::failWithErrno("cannot link the kernels");
  const std::string inputPath = input.procPath();
  // lld renames its output into place, so that has to be a real file.
  llvm::SmallString<128> outputPath;
  if (const std::error_code error = llvm::sys::fs::createTemporaryFile("rlxc", "so", outputPath))
    rlx::fail("cannot create a temporary file: {}. Check TMPDIR.", error.message());
  const llvm::FileRemover remover(outputPath);

  static std::mutex linker; // lld has global state.
  const std::lock_guard lock(linker);
  std::string problems;
  llvm::raw_string_ostream messages(problems);
  // "-z defs" refuses code that imports a symbol.
  const lld::Result result = lld::lldMain({"ld.lld", "-shared", "-z", "defs", "--threads=1",
                                           inputPath.c_str(), "-o", outputPath.c_str()},
                                          messages, messages, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0)
    rlx::fail("cannot link the kernels: {}", problems);
  return rlx::readFile(outputPath.c_str());
}

} // namespace rlxc::cpu
