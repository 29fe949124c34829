add_executable(rlx-reply-driver ReplyDriver.cpp)
target_link_libraries(rlx-reply-driver PRIVATE rlx_chat rlx_generation rlx_json rlxc_text_assets)
set_target_properties(rlx-reply-driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
