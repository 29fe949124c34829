add_subdirectory(server)
add_subdirectory(cli)
add_subdirectory(rlx-opt)
