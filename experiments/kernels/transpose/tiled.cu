// A tile is turned in shared memory, so that reads and writes both follow the rows.
// Without padding, a column of the tile lies in one bank, and a warp's 32 reads take turns.
#define PADDING 1
constexpr int TILE = 32, ROWS = 8;

__global__ void tiled(const float* __restrict__ in, float* __restrict__ out, int size) {
    __shared__ float tile[TILE][TILE + PADDING];
    int x = threadIdx.x, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int i = 0; i < TILE; i += ROWS) {
        int y = threadIdx.y + i;
        if (top + y < size && left + x < size) tile[y][x] = in[(top + y) * size + left + x];
    }
    __syncthreads();
    for (int i = 0; i < TILE; i += ROWS) {
        int y = threadIdx.y + i;
        if (left + y < size && top + x < size) out[(left + y) * size + top + x] = tile[x][y];
    }
}

extern "C" void solve(const float* in, float* out, int size) {
    int tiles = (size + TILE - 1) / TILE;
    tiled<<<dim3(tiles, tiles), dim3(TILE, ROWS)>>>(in, out, size);
}
