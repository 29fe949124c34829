# Runs the .mlir files of the current folder with lit.
function(rlx_lit_test name)
  add_test(NAME ${name}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit --verbose ${CMAKE_CURRENT_SOURCE_DIR}
            --path ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --path ${LLVM_TOOLS_BINARY_DIR}
            --param output=${PROJECT_BINARY_DIR}/tests/lit/${name})
endfunction()

rlx_lit_test(dialects_lit)
