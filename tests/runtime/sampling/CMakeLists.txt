rlx_test(sampling-test SOURCES SamplerTest.cpp LINK rlx_allocations rlx_sampling)

add_executable(sampler-bench SamplerBench.cpp)
target_compile_options(sampler-bench PRIVATE -O2)
target_link_libraries(sampler-bench PRIVATE rlx_sampling)
set_target_properties(sampler-bench PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
