// CMake needs one source in the target that owns the precompiled headers.
