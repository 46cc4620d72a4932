// The first threads do the adding, but their addresses are strided, and so share banks.
#include "passes.cuh"

__global__ void strided(const int* in, int* sums, int count) {
    __shared__ int part[THREADS];
    int thread = threadIdx.x;
    part[thread] = value_at(in, blockIdx.x * blockDim.x + thread, count);
    __syncthreads();
    for (int stride = 1; stride < blockDim.x; stride *= 2) {
        int index = 2 * stride * thread;
        if (index < blockDim.x) part[index] += part[index + stride];
        __syncthreads();
    }
    if (thread == 0) sums[blockIdx.x] = part[0];
}

extern "C" void solve(const int* in, int* out, int count) {
    run_passes(strided, THREADS, in, out, count);
}
