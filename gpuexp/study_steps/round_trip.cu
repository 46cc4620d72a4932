// A service's round trip in CUDA C++: copy 709 floats in, scale them, and copy them back.
// Usage: round_trip CALLS PERIOD_US
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int kFloats = 709, kWarmUpCalls = 100;

__global__ void scale(const float *x, float *y) { y[threadIdx.x] = 3 * x[threadIdx.x]; }

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

int main(int argc, char **argv) {
  if (argc != 3 || std::atoi(argv[1]) < 1) return 2;
  using Clock = std::chrono::steady_clock;
  const int calls = std::atoi(argv[1]);
  const std::chrono::microseconds period(std::atoi(argv[2]));
  const size_t bytes = kFloats * sizeof(float);
  float *request, *reply, *x, *y;
  check(cudaMallocHost(&request, bytes));
  check(cudaMallocHost(&reply, bytes));
  check(cudaMalloc(&x, bytes));
  check(cudaMalloc(&y, bytes));

  std::vector<double> times_s(calls);
  for (int call = -kWarmUpCalls; call < calls; call++) {
    std::fill_n(request, kFloats, float(call % 1000));
    const auto start = Clock::now();
    check(cudaMemcpy(x, request, bytes, cudaMemcpyHostToDevice));
    scale<<<1, kFloats>>>(x, y);
    check(cudaMemcpy(reply, y, bytes, cudaMemcpyDeviceToHost));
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
