add_executable(rlx-opt Main.cpp)
target_link_libraries(rlx-opt PRIVATE rlxc_passes)
rlx_use_hir(rlx-opt)
