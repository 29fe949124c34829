pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.87)

rlx_library(rlxc_hub
  SOURCES Http.cpp Hub.cpp HubClient.cpp UserCache.cpp
  PUBLIC rlx_support
  PRIVATE rlxc_import PkgConfig::CURL)
set_property(SOURCE Http.cpp PROPERTY COMPILE_DEFINITIONS RLXC_VERSION="${PROJECT_VERSION}")
