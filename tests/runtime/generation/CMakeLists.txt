rlx_test(generation-test
  SOURCES SessionTest.cpp TextAssetsTest.cpp
  LINK rlx_generation rlxc_compiler rlxc_text_assets)
