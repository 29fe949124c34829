rlx_test(generation-test
  SOURCES TextAssetsTest.cpp
  LINK rlx_generation rlxc_text_assets)
