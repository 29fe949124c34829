rlx_test(core-test
  SOURCES Allocations.cpp CacheTest.cpp PlanTest.cpp ThreadsTest.cpp
  LINK rlx_core rlxc_compiler)
