rlx_test(models_test SOURCES ModelsTest.cpp LINK rlxc_models rlxc_passes)
rlx_use_hir(models_test)
