rlx_library(rlxc_interpreter
  SOURCES Interpreter.cpp Operations.cpp
  PUBLIC rlx_support)
rlx_use_hir(rlxc_interpreter)
