// A thread sums a strip of 8 rows, so each value of b that it reads serves 8 products.
constexpr int TILE = 64, DEPTH = 8, STRIP = 8, THREADS = TILE * TILE / STRIP;

__global__ void __launch_bounds__(THREADS)
tiles_1d(const float* a, const float* b, float* c, int n, int k) {
    __shared__ float a_tile[TILE][DEPTH], b_tile[DEPTH][TILE];
    a += blockIdx.y * TILE * k;
    b += blockIdx.x * TILE;
    c += blockIdx.y * TILE * n + blockIdx.x * TILE;
    int row = threadIdx.x / TILE * STRIP, column = threadIdx.x % TILE;
    float sums[STRIP] = {};
    for (int start = 0; start < k; start += DEPTH) {
        for (int at = threadIdx.x; at < TILE * DEPTH; at += THREADS) {
            a_tile[at / DEPTH][at % DEPTH] = a[at / DEPTH * k + start + at % DEPTH];
            b_tile[at / TILE][at % TILE] = b[(start + at / TILE) * n + at % TILE];
        }
        __syncthreads();
        for (int i = 0; i < DEPTH; i++) {
            float of_b = b_tile[i][column];
            for (int y = 0; y < STRIP; y++) sums[y] += a_tile[row + y][i] * of_b;
        }
        __syncthreads();
    }
    for (int y = 0; y < STRIP; y++) c[(row + y) * n + column] = sums[y];
}

extern "C" void solve(const float* a, const float* b, float* c, int m, int n, int k) {
    tiles_1d<<<dim3(n / TILE, m / TILE), THREADS>>>(a, b, c, n, k);
}
