// The same tiles and threads as the transposes, with reads and writes that both follow the rows.
constexpr int TILE = 32, ROWS = 8;

__global__ void copy_tiles(const float* __restrict__ in, float* __restrict__ out, int size) {
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    for (int i = 0; i < TILE; i += ROWS)
        if (x < size && y + i < size) out[(y + i) * size + x] = in[(y + i) * size + x];
}

extern "C" void solve(const float* in, float* out, int size) {
    int tiles = (size + TILE - 1) / TILE;
    copy_tiles<<<dim3(tiles, tiles), dim3(TILE, ROWS)>>>(in, out, size);
}
