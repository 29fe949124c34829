add_executable(rlx-render-driver RenderDriver.cpp)
target_link_libraries(rlx-render-driver PRIVATE rlx_chat rlx_json)
set_target_properties(rlx-render-driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
