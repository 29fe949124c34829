rlx_test(interpreter_test
  SOURCES InterpreterTest.cpp
  LINK rlx_tensors rlxc_import rlxc_models rlxc_passes rlxc_random_graph)
rlx_use_hir(interpreter_test)
