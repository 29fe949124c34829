rlx_test(checkpoint_test SOURCES CheckpointTest.cpp LINK rlxc_import rlx_tensors)
