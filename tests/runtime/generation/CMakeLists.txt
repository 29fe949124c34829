rlx_test(generation-test
  SOURCES DiffusionTest.cpp MediaTest.cpp SchedulerTest.cpp ScreenTest.cpp SessionTest.cpp TextAssetsTest.cpp
  LINK rlx_allocations rlx_generation rlx_sampling rlx_tensors rlxc_compiler rlxc_text_assets)
