# `cpack` makes the packages rlx and rlxc from the components of Install.cmake, as .deb and .tar.gz.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME rlx)
set(CPACK_PACKAGE_CONTACT "The rlxc project")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)

# The archives unpack into one folder, as bin/, include/, lib/ and share/.
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_ARCHIVE_RUNTIME_FILE_NAME rlx-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_ARCHIVE_COMPILER_FILE_NAME rlxc-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# This also makes installing run ldconfig.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Ahead-of-time compiled neural networks")

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME rlx)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION
    "The rlx program, which runs and serves plans, and its C++ and C libraries.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS "ffmpeg, rlxc")

set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME rlxc)
set(CPACK_DEBIAN_COMPILER_DESCRIPTION
    "The rlxc program, which compiles models into plans, and the builder for models of your own.")
# dpkg-shlibdeps misses libLLVM on some runs, as a second package holds a link to it.
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS
    "rlx (= ${PROJECT_VERSION}), libllvm${LLVM_VERSION_MAJOR}")
set(CPACK_DEBIAN_COMPILER_PACKAGE_RECOMMENDS "ca-certificates, ${builder_packages}")

include(CPack)
