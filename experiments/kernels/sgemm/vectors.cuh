// Moves four floats in one instruction. Both addresses must be multiples of 16 bytes.
__device__ inline void copy4(float* to, const float* from) {
    *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
}

// Fills both tiles. That of a is transposed, so that a thread's rows lie side by side.
template <int TILE, int DEPTH, int THREADS>
__device__ void load_tiles(
    float (&a_tile)[DEPTH][TILE], float (&b_tile)[DEPTH][TILE],
    const float* a, const float* b, int n, int k
) {
#pragma unroll
    for (int first = 0; first < TILE * DEPTH; first += 4 * THREADS) {
        int at = first + 4 * threadIdx.x;
        alignas(16) float of_a[4];
        copy4(of_a, a + at / DEPTH * k + at % DEPTH);
        for (int i = 0; i < 4; i++) a_tile[at % DEPTH + i][at / DEPTH] = of_a[i];
        copy4(&b_tile[at / TILE][at % TILE], b + at / TILE * n + at % TILE);
    }
}
