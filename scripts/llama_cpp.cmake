# The bindings force llama.cpp's `common` library on. It is a third of the build, and the gateway never loads it.
# A plain variable hides their cached one.
set(LLAMA_BUILD_COMMON OFF)
