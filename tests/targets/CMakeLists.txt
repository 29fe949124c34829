set(bin ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(plan-driver PlanDriver.cpp)
target_link_libraries(plan-driver PRIVATE rlx_core)
set_target_properties(plan-driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${bin})

# The same program for AArch64, from the same sources, if Debian's cross libraries are installed.
find_path(AARCH64_CXX_HEADERS c++ PATHS /usr/aarch64-linux-gnu/include NO_DEFAULT_PATH)
if(NOT AARCH64_CXX_HEADERS OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

set(sources ${CMAKE_CURRENT_SOURCE_DIR}/PlanDriver.cpp)
foreach(library rlx_core rlx_support)
  get_target_property(folder ${library} SOURCE_DIR)
  get_target_property(names ${library} SOURCES)
  list(TRANSFORM names PREPEND ${folder}/)
  list(APPEND sources ${names})
endforeach()

# fmt and FlatBuffers are used as headers alone, and so the host's copies serve.
set(cross ${CMAKE_CXX_COMPILER} --target=aarch64-linux-gnu)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM stem)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${cross} -std=c++20 -Wall -Wextra -Werror -Wno-missing-field-initializers
            -DFMT_HEADER_ONLY -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/runtime/include
            -isystem ${PROJECT_BINARY_DIR} -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source} rlx_plan_schema
    DEPFILE ${object}.d
    VERBATIM)
  list(APPEND objects ${object})
endforeach()
add_custom_command(
  OUTPUT ${bin}/plan-driver-aarch64
  COMMAND ${cross} -fuse-ld=lld ${objects} -o ${bin}/plan-driver-aarch64
  DEPENDS ${objects}
  VERBATIM)
add_custom_target(cross-plan-driver ALL DEPENDS ${bin}/plan-driver-aarch64)
