// A warp reads a piece of one row, and writes one value to each of 32 rows.
constexpr int TILE = 32, ROWS = 8;

__global__ void naive(const float* __restrict__ in, float* __restrict__ out, int size) {
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    for (int i = 0; i < TILE; i += ROWS)
        if (x < size && y + i < size) out[x * size + y + i] = in[(y + i) * size + x];
}

extern "C" void solve(const float* in, float* out, int size) {
    int tiles = (size + TILE - 1) / TILE;
    naive<<<dim3(tiles, tiles), dim3(TILE, ROWS)>>>(in, out, size);
}
