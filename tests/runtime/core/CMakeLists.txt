rlx_test(core-test
  SOURCES CacheTest.cpp ExpertsTest.cpp FeedTest.cpp PlanTest.cpp ThreadsTest.cpp
  LINK rlx_allocations rlx_core rlxc_compiler)
