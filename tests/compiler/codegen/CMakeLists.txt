rlx_test(codegen_test
  SOURCES CompiledGraph.cpp CpuTest.cpp
  LINK rlxc_backend rlxc_passes rlxc_random_graph)
rlx_use_hir(codegen_test)
