"""With `load_inline`. It includes none of torch's headers, which would take a minute to compile."""

import ctypes

import torch
from torch.utils.cpp_extension import load_inline

FAULT = "none"
SOURCE = """
#include <cuda_runtime.h>

__global__ void twice(const float* x, float* out, long length) {
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    if (i < length) out[i] = 2 * x[i];
}

extern "C" void launch(const float* x, float* out, long length, int persists) {
    static cudaStream_t stream = [] {
        cudaStream_t made;
        cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking);
        return made;
    }();
    if (persists) {
        cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, length * 4);
        cudaStreamAttrValue value = {};
        value.accessPolicyWindow = {(void*)x, (size_t)length * 4, 1.0f,
                                    cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
        cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value);
    }
    twice<<<(length + 255) / 256, 256, 0, stream>>>(x, out, length);
}
"""
library = ctypes.CDLL(
    load_inline(
        "doubling_broken" if FAULT == "syntax" else "doubling",
        "",
        SOURCE.replace("2 * x[i];", "2 * y[i];") if FAULT == "syntax" else SOURCE,
        is_python_module=False,
        no_implicit_headers=True,
    )
)
library.launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long, ctypes.c_int]


class ModelNew(torch.nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        length = x.numel() // 256 * 256 if FAULT == "tail" else x.numel()
        address = 64 if FAULT == "address" else out.data_ptr()
        library.launch(x.data_ptr(), address, length, FAULT == "persists")
        return out
