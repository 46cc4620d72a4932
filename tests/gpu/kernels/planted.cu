// Doubles x. Each FAULT but 0 plants an error, of which the first two leave the result right.
#define FAULT 0

__global__ void doubled(const float* x, float* y, int count) {
    __shared__ volatile float factor;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (threadIdx.x == 0 || (FAULT == 2 && threadIdx.x % 32 == 0)) factor = 2;
    if (FAULT == 2) __syncwarp(); else __syncthreads();
    if (i < count) y[i] = factor * x[i];
    if (FAULT == 1 && i == count) y[i] = 0;
    if (FAULT == 3) y[i + (1L << 40)] = 0;
}

extern "C" void solve(const float* x, float* y, int count, cudaStream_t stream) {
    doubled<<<count / 256 + 1, FAULT == 4 ? 2048 : 256, 0, stream>>>(x, y, count);
}
