// A thread sums a patch of 8 by 8, so 16 values from shared memory serve 64 products.
constexpr int TILE = 128, DEPTH = 8, PATCH = 8, ACROSS = TILE / PATCH, THREADS = ACROSS * ACROSS;

__global__ void __launch_bounds__(THREADS)
tiles_2d(const float* a, const float* b, float* c, int n, int k) {
    __shared__ float a_tile[TILE][DEPTH], b_tile[DEPTH][TILE];
    a += blockIdx.y * TILE * k;
    b += blockIdx.x * TILE;
    c += blockIdx.y * TILE * n + blockIdx.x * TILE;
    int row = threadIdx.x / ACROSS * PATCH, column = threadIdx.x % ACROSS * PATCH;
    float sums[PATCH][PATCH] = {};
    for (int start = 0; start < k; start += DEPTH) {
#pragma unroll
        for (int first = 0; first < TILE * DEPTH; first += THREADS) {
            int at = first + threadIdx.x;
            a_tile[at / DEPTH][at % DEPTH] = a[at / DEPTH * k + start + at % DEPTH];
            b_tile[at / TILE][at % TILE] = b[(start + at / TILE) * n + at % TILE];
        }
        __syncthreads();
        for (int i = 0; i < DEPTH; i++) {
            float of_a[PATCH], of_b[PATCH];
            for (int y = 0; y < PATCH; y++) of_a[y] = a_tile[row + y][i];
            for (int x = 0; x < PATCH; x++) of_b[x] = b_tile[i][column + x];
            for (int y = 0; y < PATCH; y++)
                for (int x = 0; x < PATCH; x++) sums[y][x] += of_a[y] * of_b[x];
        }
        __syncthreads();
    }
    for (int y = 0; y < PATCH; y++)
        for (int x = 0; x < PATCH; x++) c[(row + y) * n + column + x] = sums[y][x];
}

extern "C" void solve(const float* a, const float* b, float* c, int m, int n, int k) {
    tiles_2d<<<dim3(n / TILE, m / TILE), THREADS>>>(a, b, c, n, k);
}
