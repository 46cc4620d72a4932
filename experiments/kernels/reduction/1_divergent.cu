// Every second thread adds, then every fourth, and so on. So each warp is partly idle.
#include "passes.cuh"

__global__ void divergent(const int* in, int* sums, int count) {
    __shared__ int part[THREADS];
    int thread = threadIdx.x;
    part[thread] = value_at(in, blockIdx.x * blockDim.x + thread, count);
    __syncthreads();
    for (int stride = 1; stride < blockDim.x; stride *= 2) {
        if (thread % (2 * stride) == 0) part[thread] += part[thread + stride];
        __syncthreads();
    }
    if (thread == 0) sums[blockIdx.x] = part[0];
}

extern "C" void solve(const int* in, int* out, int count) {
    run_passes(divergent, THREADS, in, out, count);
}
