rlx_test(models_test SOURCES ModelsTest.cpp LINK rlxc_models rlxc_passes)
rlx_use_hir(models_test)

rlx_test(towers_test
  SOURCES TowersTest.cpp
  LINK rlx_core rlxc_compiler rlxc_import rlxc_models rlxc_passes)
rlx_use_hir(towers_test)
