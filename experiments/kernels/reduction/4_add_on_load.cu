// Each thread adds two values as it loads them, so half as many blocks are needed.
#include "passes.cuh"

__global__ void add_on_load(const int* in, int* sums, int count) {
    __shared__ int part[THREADS];
    int thread = threadIdx.x, first = 2 * blockIdx.x * blockDim.x + thread;
    part[thread] = value_at(in, first, count) + value_at(in, first + blockDim.x, count);
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (thread < stride) part[thread] += part[thread + stride];
        __syncthreads();
    }
    if (thread == 0) sums[blockIdx.x] = part[0];
}

extern "C" void solve(const int* in, int* out, int count) {
    run_passes(add_on_load, 2 * THREADS, in, out, count);
}
