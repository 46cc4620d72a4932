// A thread for each element of c. A warp's threads take 32 rows, so their loads lie far apart.
__global__ void naive(const float* a, const float* b, float* c, int m, int n, int k) {
    int row = blockIdx.x * 32 + threadIdx.x, column = blockIdx.y * 32 + threadIdx.y;
    if (row >= m || column >= n) return;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}

extern "C" void solve(const float* a, const float* b, float* c, int m, int n, int k) {
    naive<<<dim3((m + 31) / 32, (n + 31) / 32), dim3(32, 32)>>>(a, b, c, m, n, k);
}
