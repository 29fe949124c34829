add_subdirectory(cli)
add_subdirectory(rlx-opt)
