// As with 2D tiles, but each load and store moves four floats.
#include "vectors.cuh"

constexpr int TILE = 128, DEPTH = 8, PATCH = 8, ACROSS = TILE / PATCH, THREADS = ACROSS * ACROSS;

__global__ void __launch_bounds__(THREADS)
vectorized(const float* a, const float* b, float* c, int n, int k) {
    __shared__ __align__(16) float a_tile[DEPTH][TILE];
    __shared__ __align__(16) float b_tile[DEPTH][TILE];
    a += blockIdx.y * TILE * k;
    b += blockIdx.x * TILE;
    c += blockIdx.y * TILE * n + blockIdx.x * TILE;
    int row = threadIdx.x / ACROSS * PATCH, column = threadIdx.x % ACROSS * PATCH;
    alignas(16) float sums[PATCH][PATCH] = {};
    for (int start = 0; start < k; start += DEPTH) {
        load_tiles<TILE, DEPTH, THREADS>(a_tile, b_tile, a + start, b + start * n, n, k);
        __syncthreads();
        for (int i = 0; i < DEPTH; i++) {
            alignas(16) float of_a[PATCH], of_b[PATCH];
            for (int y = 0; y < PATCH; y += 4) copy4(of_a + y, &a_tile[i][row + y]);
            for (int x = 0; x < PATCH; x += 4) copy4(of_b + x, &b_tile[i][column + x]);
            for (int y = 0; y < PATCH; y++)
                for (int x = 0; x < PATCH; x++) sums[y][x] += of_a[y] * of_b[x];
        }
        __syncthreads();
    }
    for (int y = 0; y < PATCH; y++)
        for (int x = 0; x < PATCH; x += 4) copy4(c + (row + y) * n + column + x, sums[y] + x);
}

extern "C" void solve(const float* a, const float* b, float* c, int m, int n, int k) {
    vectorized<<<dim3(n / TILE, m / TILE), THREADS>>>(a, b, c, n, k);
}
