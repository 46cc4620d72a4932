// Doubles x through the driver's API and cuBLAS, neither of which the build links.
#include <cublas_v2.h>
#include <cuda.h>

extern "C" void solve(const float* x, float* y, int count) {
    static cublasHandle_t handle = nullptr;
    if (!handle) cublasCreate(&handle);
    const float two = 2;
    cuMemcpyDtoDAsync((CUdeviceptr)y, (CUdeviceptr)x, count * sizeof(float), nullptr);
    cublasSscal(handle, count, &two, y, 1);
}
