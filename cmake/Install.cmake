# What users link, and how it is installed. The component `runtime` needs no LLVM.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rlx)
set(builder_packages "libmlir-${LLVM_VERSION_MAJOR}-dev, llvm-${LLVM_VERSION_MAJOR}-dev")

# The shared library lib<FILE>.so, as rlx::<name>. It holds the static libraries WHOLE, and what
# they need of the others. So the libraries that we depend on are no concern of those who link it.
function(rlx_shared_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FILE;COMPONENT" "WHOLE;PUBLIC")
  set(target rlx_shared_${name})
  set(exports ${PROJECT_SOURCE_DIR}/cmake/${arg_COMPONENT}.map)
  list(TRANSFORM arg_WHOLE REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_library(${target} SHARED ${objects})
  add_library(rlx::${name} ALIAS ${target})
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_WHOLE})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    OUTPUT_NAME ${arg_FILE}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LINKER_LANGUAGE CXX
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} EXPORT ${arg_COMPONENT} COMPONENT ${arg_COMPONENT})
endfunction()

rlx_shared_library(core FILE rlx_core COMPONENT runtime WHOLE rlx_core rlx_support)
rlx_shared_library(rlx FILE rlx COMPONENT runtime
  WHOLE rlx_audio rlx_capi rlx_generation rlx_image rlx_media rlx_sampling rlx_video
  PUBLIC rlx::core)
target_include_directories(rlx_shared_core INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(rlx_shared_core INTERFACE cxx_std_20)
install(TARGETS rlx COMPONENT runtime)
install(DIRECTORY runtime/include/rlx TYPE INCLUDE COMPONENT runtime)

# The builder makes MLIR's ops in the user's own code, which must link the very same MLIR.
rlx_shared_library(compiler FILE rlxc COMPONENT compiler WHOLE rlxc_compiler rlxc_hir rlxc_models)
get_target_property(mlir_library MLIR LOCATION)
get_target_property(llvm_library LLVM LOCATION)
target_link_libraries(rlx_shared_compiler INTERFACE ${mlir_library} ${llvm_library})
target_compile_features(rlx_shared_compiler INTERFACE cxx_std_20)
set(builder_folder ${CMAKE_INSTALL_INCLUDEDIR}/rlxc)
target_include_directories(rlx_shared_compiler INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
  $<INSTALL_INTERFACE:${builder_folder}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(rlx_shared_compiler SYSTEM INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}> ${LLVM_INCLUDE_DIR})
foreach(header compiler/Compiler.h dialects/Hir.h dialects/Interface.h models/Blocks.h
               models/Builder.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${builder_folder}/${folder} COMPONENT compiler)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/dialects DESTINATION ${builder_folder} COMPONENT compiler
        FILES_MATCHING PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)
set_target_properties(rlxc rlx_shared_compiler PROPERTIES INSTALL_RPATH ${LLVM_LIBRARY_DIR})
install(TARGETS rlxc COMPONENT compiler)

foreach(component runtime compiler)
  install(EXPORT ${component} NAMESPACE rlx:: FILE rlx-${component}.cmake
          DESTINATION ${package_folder} COMPONENT ${component})
endforeach()
configure_file(cmake/rlxConfig.cmake.in package/rlxConfig.cmake @ONLY)
write_basic_package_version_file(package/rlxConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder} COMPONENT runtime)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/rlx COMPONENT runtime)

# All that is installed.
add_custom_target(sdk DEPENDS rlx rlxc rlx_shared_core rlx_shared_rlx rlx_shared_compiler)
