// Doubles x. Two blocks of 1,024 threads leave each thread 32 registers, and it holds 64 values.
__global__ void __launch_bounds__(1024, 2) doubled(const volatile float* x, float* y, int count) {
    float held[64];
    int first = 64 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (first >= count) return;
#pragma unroll
    for (int i = 0; i < 64; i++) held[i] = x[first + i];
    __threadfence();
#pragma unroll
    for (int i = 0; i < 64; i++) y[first + i] = 2 * held[i];
}

extern "C" void solve(const float* x, float* y, int count) {
    doubled<<<count / 65536 + 1, 1024>>>(x, y, count);
}
