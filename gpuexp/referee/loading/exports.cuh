#line 1 "gpuexp's exports"
// Appended to a candidate, so that ctypes can call it. The compiler says what its parameters'
// types are, whatever typedefs or macros stand for them.
template <class Result, class... Parameters>
static const char** gpuexp_types_of(Result (*)(Parameters...)) {
    static const char* gpuexp_names[] = {typeid(Parameters).name()..., nullptr};
    return gpuexp_names;
}

extern "C" const char** gpuexp_types() { return gpuexp_types_of(&FUNCTION); }

extern "C" void* const gpuexp_function = (void*)&FUNCTION;

// The library has its own copy of the CUDA runtime, so torch does not see a launch that is refused.
extern "C" const char* gpuexp_error() {
    cudaError_t gpuexp_code = cudaGetLastError();
    return gpuexp_code == cudaSuccess ? nullptr : cudaGetErrorString(gpuexp_code);
}
