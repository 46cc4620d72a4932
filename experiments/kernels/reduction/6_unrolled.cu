// The block's size is known at compile time, so no loop is left.
#include "passes.cuh"

__global__ void unrolled(const int* in, int* sums, int count) {
    __shared__ int part[THREADS];
    int thread = threadIdx.x, first = 2 * blockIdx.x * THREADS + thread;
    part[thread] = value_at(in, first, count) + value_at(in, first + THREADS, count);
    __syncthreads();
#pragma unroll
    for (int stride = THREADS / 2; stride > 32; stride /= 2) {
        if (thread < stride) part[thread] += part[thread + stride];
        __syncthreads();
    }
    if (thread < 32) sum_last_warp(part, thread);
    if (thread == 0) sums[blockIdx.x] = part[0];
}

extern "C" void solve(const int* in, int* out, int count) {
    run_passes(unrolled, 2 * THREADS, in, out, count);
}
