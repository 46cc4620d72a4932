// What the seven kernels share. Each block sums its part, and further passes sum those sums.
constexpr int THREADS = 128;
using Kernel = void (*)(const int* in, int* sums, int count);

__device__ inline int value_at(const int* in, int index, int count) {
    return index < count ? in[index] : 0;
}

// Adds up 64 values in one warp. Since Volta its threads need not run in step, so it syncs them.
__device__ inline void sum_last_warp(int* part, int thread) {
#pragma unroll
    for (int stride = 32; stride > 0; stride /= 2) {
        if (thread < stride) part[thread] += part[thread + stride];
        __syncwarp();
    }
}

inline void run_passes(Kernel kernel, int per_block, const int* in, int* out, int count) {
    // Room for the sums of all passes. It is kept, since cudaMalloc would be timed too.
    static int *scratch = nullptr, room = 0;
    if (int needed = count / (per_block - 1) + 8; needed > room) {
        cudaFree(scratch);
        cudaMalloc(&scratch, (room = needed) * sizeof(int));
    }
    int* sums = scratch;
    do {
        int blocks = (count + per_block - 1) / per_block;
        kernel<<<blocks, THREADS>>>(in, blocks > 1 ? sums : out, count);
        in = sums, sums += blocks, count = blocks;
    } while (count > 1);
}
