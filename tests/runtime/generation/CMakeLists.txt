rlx_test(generation-test
  SOURCES ScreenTest.cpp SessionTest.cpp TextAssetsTest.cpp
  LINK rlx_generation rlx_sampling rlx_tensors rlxc_compiler rlxc_text_assets)
