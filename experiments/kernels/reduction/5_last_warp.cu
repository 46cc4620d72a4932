// The last six steps need only one warp, and so no barrier of the whole block.
#include "passes.cuh"

__global__ void last_warp(const int* in, int* sums, int count) {
    __shared__ int part[THREADS];
    int thread = threadIdx.x, first = 2 * blockIdx.x * blockDim.x + thread;
    part[thread] = value_at(in, first, count) + value_at(in, first + blockDim.x, count);
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 32; stride /= 2) {
        if (thread < stride) part[thread] += part[thread + stride];
        __syncthreads();
    }
    if (thread < 32) sum_last_warp(part, thread);
    if (thread == 0) sums[blockIdx.x] = part[0];
}

extern "C" void solve(const int* in, int* out, int count) {
    run_passes(last_warp, 2 * THREADS, in, out, count);
}
