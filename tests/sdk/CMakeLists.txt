add_test(NAME op_reference_is_current
  COMMAND ${CMAKE_COMMAND} -E compare_files ${PROJECT_BINARY_DIR}/dialects/ops.md
          ${PROJECT_SOURCE_DIR}/docs/ops.md)
