set(generated)
function(hir_tablegen output action)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen --${action} ${ARGN} --write-if-changed
            -I ${CMAKE_CURRENT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/HirOps.td -o ${output}
    DEPENDS Hir.td HirOps.td)
  set(generated ${generated} ${CMAKE_CURRENT_BINARY_DIR}/${output} PARENT_SCOPE)
endfunction()

set(suffixes h cpp)
set(kinds decls defs)
foreach(suffix kind IN ZIP_LISTS suffixes kinds)
  hir_tablegen(HirDialect.${suffix}.inc gen-dialect-${kind} --dialect=hir)
  hir_tablegen(HirEnums.${suffix}.inc gen-enum-${kind})
  hir_tablegen(HirAttributes.${suffix}.inc gen-attrdef-${kind} --attrdefs-dialect=hir)
  hir_tablegen(HirTypes.${suffix}.inc gen-typedef-${kind} --typedefs-dialect=hir)
  hir_tablegen(HirOps.${suffix}.inc gen-op-${kind})
endforeach()

rlx_library(rlxc_hir
  SOURCES HirDialect.cpp HirOps.cpp ${generated}
  PUBLIC MLIR LLVM)
target_include_directories(rlxc_hir SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS} ${PROJECT_BINARY_DIR})

# The build makes the reference, a test compares it with docs/ops.md, and op-reference updates that.
hir_tablegen(HirDialect.md gen-dialect-doc --dialect=hir)
add_custom_command(
  OUTPUT ops.md
  COMMAND ${CMAKE_COMMAND} -DINPUT=HirDialect.md -DOUTPUT=ops.md
          -P ${PROJECT_SOURCE_DIR}/cmake/OpReference.cmake
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/HirDialect.md ${PROJECT_SOURCE_DIR}/cmake/OpReference.cmake)
add_custom_target(rlxc_op_page ALL DEPENDS ops.md)
add_custom_target(op-reference COMMAND ${CMAKE_COMMAND} -E copy ops.md ${PROJECT_SOURCE_DIR}/docs)
add_dependencies(op-reference rlxc_op_page)

# MLIR's headers take longer to parse than most of our files do, so they are parsed once. Code
# that builds IR is not where a compile spends its time, so it is optimised lightly.
rlx_library(rlxc_mlir_headers SOURCES Precompiled.cpp PUBLIC rlxc_hir)
target_compile_options(rlxc_mlir_headers PRIVATE -O1)
target_precompile_headers(rlxc_mlir_headers PRIVATE
  <dialects/Hir.h> <llvm/ADT/TypeSwitch.h> <mlir/IR/IRMapping.h> <mlir/IR/PatternMatch.h>
  <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h>)

# Makes a target use the dialect and the precompiled headers.
function(rlx_use_hir target)
  target_link_libraries(${target} PUBLIC rlxc_hir)
  target_compile_options(${target} PRIVATE -O1)
  # Clang refuses headers that were precompiled with -fPIC in a program's -fPIE code.
  target_compile_options(${target} PRIVATE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-fPIC>)
  target_precompile_headers(${target} REUSE_FROM rlxc_mlir_headers)
endfunction()
