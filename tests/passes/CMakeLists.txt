rlx_library(rlxc_random_graph
  SOURCES ../support/RandomGraph.cpp
  PUBLIC rlxc_interpreter
  PRIVATE rlxc_models)
rlx_use_hir(rlxc_random_graph)

rlx_test(passes_test SOURCES PassesTest.cpp LINK rlxc_passes rlxc_random_graph)
rlx_use_hir(passes_test)

rlx_lit_test(passes_lit)
