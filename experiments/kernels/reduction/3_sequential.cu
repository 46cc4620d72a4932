// The upper half is added to the lower one, so neighbouring threads use neighbouring banks.
#include "passes.cuh"

__global__ void sequential(const int* in, int* sums, int count) {
    __shared__ int part[THREADS];
    int thread = threadIdx.x;
    part[thread] = value_at(in, blockIdx.x * blockDim.x + thread, count);
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (thread < stride) part[thread] += part[thread + stride];
        __syncthreads();
    }
    if (thread == 0) sums[blockIdx.x] = part[0];
}

extern "C" void solve(const int* in, int* out, int count) {
    run_passes(sequential, THREADS, in, out, count);
}
