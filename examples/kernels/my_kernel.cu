#define THREADS 256

// A block normalises one row.
__global__ void rms_norm(const float* x, const float* weight, float* out, int width) {
    __shared__ float squares[THREADS];
    x += (size_t)blockIdx.x * width, out += (size_t)blockIdx.x * width;
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += THREADS) sum += x[i] * x[i];
    squares[threadIdx.x] = sum;
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        __syncthreads();
        if (threadIdx.x < stride) squares[threadIdx.x] += squares[threadIdx.x + stride];
    }
    __syncthreads();
    float scale = rsqrtf(squares[0] / width + 1e-6f);
    for (int i = threadIdx.x; i < width; i += THREADS) out[i] = x[i] * scale * weight[i];
}

extern "C" void solve(const float* x, const float* weight, float* out, int rows, int width) {
    rms_norm<<<rows, THREADS>>>(x, weight, out, width);
}
