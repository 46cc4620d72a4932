// Each thread first adds many values in a register, so the tree is a small part of the work.
#include "passes.cuh"

#define EACH 16

__global__ void many_each(const int* in, int* sums, int count) {
    __shared__ int part[THREADS];
    int thread = threadIdx.x, first = EACH * blockIdx.x * THREADS + thread, sum = 0;
#pragma unroll
    for (int i = 0; i < EACH; i++) sum += value_at(in, first + i * THREADS, count);
    part[thread] = sum;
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
    run_passes(many_each, EACH * THREADS, in, out, count);
}
