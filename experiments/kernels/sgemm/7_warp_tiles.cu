// Each warp owns 32 by 64 of the block's tile. Its threads form a grid of 4 by 8 that covers that
// in four quarters, so a warp reads one unbroken run of shared memory, without bank conflicts.
#include "vectors.cuh"

constexpr int TILE = 128, DEPTH = 16, THREADS = 256, WARP_ROWS = 32, WARP_COLUMNS = 64;

__global__ void __launch_bounds__(THREADS, 2)
warp_tiles(const float* a, const float* b, float* c, int n, int k) {
    __shared__ __align__(16) float a_tile[DEPTH][TILE];
    __shared__ __align__(16) float b_tile[DEPTH][TILE];
    a += blockIdx.y * TILE * k;
    b += blockIdx.x * TILE;
    c += blockIdx.y * TILE * n + blockIdx.x * TILE;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int row = warp / 2 * WARP_ROWS + lane / 8 * 4, column = warp % 2 * WARP_COLUMNS + lane % 8 * 4;
    alignas(16) float sums[8][8] = {};
    for (int start = 0; start < k; start += DEPTH) {
        load_tiles<TILE, DEPTH, THREADS>(a_tile, b_tile, a + start, b + start * n, n, k);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < DEPTH; i++) {
            alignas(16) float of_a[8], of_b[8];
            for (int half = 0; half < 2; half++) {
                copy4(of_a + 4 * half, &a_tile[i][row + half * WARP_ROWS / 2]);
                copy4(of_b + 4 * half, &b_tile[i][column + half * WARP_COLUMNS / 2]);
            }
            for (int y = 0; y < 8; y++)
                for (int x = 0; x < 8; x++) sums[y][x] += of_a[y] * of_b[x];
        }
        __syncthreads();
    }
    for (int y = 0; y < 8; y++) {
        float* line = c + (row + y / 4 * WARP_ROWS / 2 + y % 4) * n + column;
        copy4(line, sums[y]);
        copy4(line + WARP_COLUMNS / 2, sums[y] + 4);
    }
}

extern "C" void solve(const float* a, const float* b, float* c, int m, int n, int k) {
    warp_tiles<<<dim3(n / TILE, m / TILE), THREADS>>>(a, b, c, n, k);
}
