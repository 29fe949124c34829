find_package(Catch2 2 REQUIRED)

# Tests are compiled without optimisation, which halves the time that they take to build.
add_compile_options(-O0)

rlx_library(rlx_test_support
  SOURCES support/Main.cpp
  PUBLIC Catch2::Catch2 rlx_support)
target_compile_definitions(rlx_test_support PUBLIC RLX_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

# Replaces operator new, so only the tests that count allocations link it.
rlx_library(rlx_allocations SOURCES support/Allocations.cpp)

# A Catch2 program that CTest runs.
function(rlx_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE rlx_test_support ${arg_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(runtime/support)
add_subdirectory(runtime/core)
add_subdirectory(runtime/text)
add_subdirectory(runtime/chat)
add_subdirectory(runtime/schema)
add_subdirectory(runtime/sampling)
add_subdirectory(runtime/image)
add_subdirectory(runtime/audio)
add_subdirectory(runtime/generation)
add_subdirectory(dialects)
add_subdirectory(models)
add_subdirectory(passes)
add_subdirectory(compiler)
add_subdirectory(cli)
add_subdirectory(targets)
add_subdirectory(sdk)
