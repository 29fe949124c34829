rlx_test(text-test SOURCES TextTest.cpp LINK rlxc_tokenizer)

add_executable(tokenizer-driver TokenizerDriver.cpp)
target_link_libraries(tokenizer-driver PRIVATE rlxc_tokenizer)
set_target_properties(tokenizer-driver PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
