cmake_minimum_required(VERSION 3.25)

# Clang 22 comes with the MLIR that the compiler needs, and shares its flags with clang-tidy.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  set(CMAKE_C_COMPILER clang-22)
  set(CMAKE_CXX_COMPILER clang++-22)
endif()
project(rlxc VERSION 0.1.0 LANGUAGES C CXX)

option(RLX_BUILD_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)

# No contraction: host arithmetic that ends up in a plan must not depend on the build machine.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -ffp-contract=off
                    -ffunction-sections -fdata-sections)
add_link_options(-fuse-ld=lld LINKER:--gc-sections LINKER:--as-needed)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_program(FLATC flatc REQUIRED)

# A static library whose headers are included by their path from the project's root.
function(rlx_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                            ${PROJECT_SOURCE_DIR}/runtime/include)
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# An interface library for Name.fbs, which is included as <folder>/Name_generated.h.
function(rlx_schema name schema)
  cmake_path(GET schema STEM stem)
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${stem}_generated.h)
  add_custom_command(
    OUTPUT ${header}
    COMMAND ${FLATC} --cpp --scoped-enums ${ARGN} -o ${CMAKE_CURRENT_BINARY_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema})
  add_library(${name} INTERFACE ${header})
  target_include_directories(${name} SYSTEM INTERFACE ${PROJECT_BINARY_DIR})
endfunction()

add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(models)
add_subdirectory(passes)
add_subdirectory(compiler)
add_subdirectory(tools)
include(cmake/Install.cmake)
include(cmake/Package.cmake)
if(RLX_BUILD_TESTS)
  add_subdirectory(examples EXCLUDE_FROM_ALL)
  enable_testing()
  add_subdirectory(tests)
endif()
