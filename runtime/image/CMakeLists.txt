pkg_check_modules(ImageLibraries REQUIRED IMPORTED_TARGET
                  lcms2 libexif libjpeg libpng libwebp libwebpdemux)

rlx_library(rlx_image
  SOURCES Colour.cpp Image.cpp ImageSettings.cpp Jpeg.cpp Orientation.cpp Png.cpp Preprocess.cpp
          Resize.cpp Taps.cpp Webp.cpp
  PUBLIC rlx_support
  PRIVATE rlx_json PkgConfig::ImageLibraries)
