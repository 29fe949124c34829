find_package(CLI11 REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

# The commands that work on plans, which both programs have.
rlx_library(rlx_commands
  SOURCES Bench.cpp CommandLine.cpp Console.cpp DraftView.cpp Encode.cpp Eval.cpp Flags.cpp
          Inspect.cpp Limits.cpp MediaFiles.cpp Paths.cpp Profile.cpp Run.cpp Serve.cpp
          Tokenize.cpp Workload.cpp
  PUBLIC rlx_core rlx_generation rlx_support
  PRIVATE CLI11::CLI11 rlx_json rlx_sampling rlx_server rlx_tensors rlx_text
          PkgConfig::UTF8PROC)
set_property(SOURCE CommandLine.cpp PROPERTY COMPILE_DEFINITIONS RLXC_VERSION="${PROJECT_VERSION}")

add_executable(rlx RlxMain.cpp)
target_link_libraries(rlx PRIVATE rlx_commands)

add_executable(rlxc Comparison.cpp Compile.cpp Models.cpp PlanCache.cpp RlxcMain.cpp Verify.cpp)
target_link_libraries(rlxc PRIVATE rlx_commands rlxc_compiler rlxc_hub rlxc_import rlxc_text_assets
                                   rlx_json PkgConfig::XXHASH)
