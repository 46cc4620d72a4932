// A service's round trip in CUDA C++: copy 709 floats in, scale them, and copy them back.
// Usage: round_trip CALLS PERIOD_US. Compiled as plain C++, it copies from host to host.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kFloats = 709, kBytes = kFloats * sizeof(float), kWarmUpCalls = 100;

#ifdef __CUDACC__
__global__ void scale(const float *x, float *y) { y[threadIdx.x] = 3 * x[threadIdx.x]; }

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

static void allocate(float **request, float **reply, float **x, float **y) {
  for (float **on_host : {request, reply}) check(cudaMallocHost(on_host, kBytes));
  for (float **on_gpu : {x, y}) check(cudaMalloc(on_gpu, kBytes));
}

static void round_trip(const float *request, float *reply, float *x, float *y) {
  check(cudaMemcpy(x, request, kBytes, cudaMemcpyHostToDevice));
  scale<<<1, kFloats>>>(x, y);
  check(cudaMemcpy(reply, y, kBytes, cudaMemcpyDeviceToHost));
}
#else
static void allocate(float **request, float **reply, float **x, float **y) {
  for (float **buffer : {request, reply, x, y}) *buffer = new float[kFloats];
}

static void round_trip(const float *request, float *reply, float *x, float *y) {
  std::copy_n(request, kFloats, x);
  std::transform(x, x + kFloats, y, [](float value) { return 3 * value; });
  std::copy_n(y, kFloats, reply);
}
#endif

int main(int argc, char **argv) {
  if (argc != 3 || std::atoi(argv[1]) < 1) return 2;
  using Clock = std::chrono::steady_clock;
  const int calls = std::atoi(argv[1]);
  const std::chrono::microseconds period(std::atoi(argv[2]));
  float *request, *reply, *x, *y;
  allocate(&request, &reply, &x, &y);

  std::vector<double> times_s(calls);
  for (int call = -kWarmUpCalls; call < calls; call++) {
    std::fill_n(request, kFloats, float(call % 1000));
    const auto start = Clock::now();
    round_trip(request, reply, x, y);
    if (call >= 0) times_s[call] = std::chrono::duration<double>(Clock::now() - start).count();
    if (reply[kFloats - 1] != 3 * request[0]) {
      std::fprintf(stderr, "Call %d gave a wrong result.\n", call);
      return 1;
    }
    while (Clock::now() < start + period) continue;
  }
  std::sort(times_s.begin(), times_s.end());
  std::printf("median %.9f s, p99 %.9f s, max %.9f s\n", times_s[(calls - 1) / 2],
              times_s[(99L * calls + 99) / 100 - 1], times_s.back());
}
