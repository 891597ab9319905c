# Included after llama.cpp's project(), to correct what llama-cpp-python's own CMakeLists.txt forces or leaves out.
# A normal variable hides a cache entry, even a forced one.

set(LLAMA_BUILD_COMMON OFF)  # only llama.cpp's programs use it
if(NOT EDGEKIT_BACKEND STREQUAL "metal")
    set(GGML_METAL OFF)
endif()

set(CMAKE_INSTALL_BINDIR llama_cpp/lib)  # where ggml puts the back ends that it loads at run time
if(NOT APPLE)
    set(CMAKE_INSTALL_RPATH "$ORIGIN")
endif()
if(EDGEKIT_PORTABLE)
    set(CMAKE_INSTALL_RPATH_USE_LINK_PATH OFF)  # this machine's folders mean nothing on another
endif()

function(edgekit_adjust_targets)
    # GCC 12 optimizes the AMX tile configuration away (GCC bug 114098), and the first prompt then crashes.
    if(TARGET ggml-cpu-sapphirerapids)
        target_compile_options(ggml-cpu-sapphirerapids PRIVATE -mno-amx-tile -mno-amx-int8)
    endif()
    if(TARGET ggml-cuda)
        # CMake takes the toolkit's folder to be on the loader's path, and so leaves it out. It often is not.
        if(NOT EDGEKIT_PORTABLE)
            foreach(library IN LISTS CUDA_cudart_LIBRARY CUDA_cublas_LIBRARY)
                get_filename_component(library "${library}" REALPATH)
                get_filename_component(folder "${library}" DIRECTORY)
                set_property(TARGET ggml-cuda APPEND PROPERTY INSTALL_RPATH "${folder}")
            endforeach()
        endif()
        # NVIDIA's own wheels of the CUDA runtime and cuBLAS, for a laptop without the toolkit.
        foreach(package cuda_runtime cublas cu13)
            set_property(TARGET ggml-cuda APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/${package}/lib")
        endforeach()
    endif()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL edgekit_adjust_targets)
