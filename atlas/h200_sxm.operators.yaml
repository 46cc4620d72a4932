# Written by gpuexp atlas. That calibration had no sustained products in fp64, fp8 or int8, so their
# throttle is what gives the sustained rates of h200_sxm.atlas.yaml.
- card: H200
  sms: 132
  source: experiment=calibration on 2027-01-04
  operators:
    elementwise: {rate: .inf, gb_s: 4270.0, latency_us: 1.2}
    activation: {rate: 1.43, gb_s: 3640.0, latency_us: 1.2}
    strided: {rate: 0.438, gb_s: 3610.0, latency_us: 1.94}
    mixed_layouts: {rate: 0.157, gb_s: 3080.0, latency_us: 1.2}
    mixed_dtypes: {rate: 0.312, gb_s: 4800.0, latency_us: 1.2}
    concatenation: {rate: 0.352, gb_s: 4480.0, latency_us: 1.91}
    reduction: {rate: 5.52, gb_s: 4430.0, latency_us: 0.6, depth: 509.0, idle_rows: 62.4}
    column_reduction: {rate: 17.0, gb_s: 4800.0, latency_us: 2.77, idle_rows: 219.0}
    indexing: {rate: 5.33, gb_s: 3870.0, latency_us: 2.66}
    scattering: {rate: 0.124, gb_s: 3860.0, latency_us: 2.66}
    sorting: {rate: 0.0618, gb_s: 946.0, latency_us: 6.82}
    optimizer: {rate: .inf, gb_s: 3680.0, latency_us: 1.72}
    narrow_softmax: {rate: 0.958, gb_s: 4800.0, latency_us: 1.12, depth: 70.2}
    softmax: {rate: 0.458, gb_s: 4800.0, latency_us: 1.19}
    wide_softmax: {rate: 2.13, gb_s: 2230.0, latency_us: 1.1, idle_rows: 1.13}
    softmax_backward: {rate: .inf, gb_s: 3010.0, latency_us: 1.07}
    layer_norm: {rate: 1.54, gb_s: 3410.0, latency_us: 3.11, depth: 2030.0}
    layer_norm_weights: {rate: 4.15, gb_s: 3150.0, latency_us: 1.57, idle_rows: 121.0}
    batch_norm_inference: {rate: 0.81, gb_s: 4320.0, latency_us: 5.48}
    batch_norm: {rate: 0.6, gb_s: 2600.0, latency_us: 5.34}
    batch_norm_backward: {rate: 0.608, gb_s: 2000.0, latency_us: 2.71}
    batch_norm_inference_nchw: {rate: 0.473, gb_s: 3800.0, latency_us: 4.56, depth: 80.0}
    batch_norm_nchw: {rate: 3.64, gb_s: 2460.0, latency_us: 0.6, idle_rows: 18.7}
    batch_norm_bf16: {rate: 0.241, gb_s: 2560.0, latency_us: 7.41}
    batch_norm_bf16_nchw: {rate: 0.2, gb_s: 2460.0, latency_us: 2.93, idle_rows: 1.0}
    batch_norm_backward_nchw: {rate: 3.96, gb_s: 2800.0, latency_us: 0.3, idle_rows: 39.1}
    batch_norm_backward_bf16: {rate: 0.41, gb_s: 2110.0, latency_us: 4.87}
    batch_norm_backward_bf16_nchw: {rate: 1.73, gb_s: 994.0, latency_us: 0.3, idle_rows: 23.5}
    pooling: {rate: 0.265, gb_s: 4440.0, latency_us: 1.21}
    pooling_backward: {rate: 0.0665, gb_s: 4800.0, latency_us: 1.76}
    depthwise: {rate: 6.51, gb_s: 4800.0, latency_us: 12.0, depth: 0.467}
    depthwise_backward: {rate: 6.51, gb_s: 4800.0, latency_us: 12.0, depth: 0.467}
    depthwise_backward_strided: {rate: 1.05, gb_s: 4800.0, latency_us: 12.0, depth: 0.467}
    depthwise_nchw: {rate: 1.6, gb_s: 4800.0, latency_us: 1.64, depth: 5.93}
    depthwise_backward_nchw: {rate: 1.04, gb_s: 4800.0, latency_us: 1.64, depth: 5.93}
    matmul bf16: {rate: 875.0, gb_s: 3950.0, latency_us: 4.82, depth: 66.6, small_tiles: 0.0261, throttle: 0.317}
    matmul fp16: {rate: 844.0, gb_s: 3950.0, latency_us: 4.86, depth: 59.6, small_tiles: 0.0235, throttle: 0.303}
    matmul fp32: {rate: 52.8, gb_s: 2760.0, latency_us: 1.0, depth: 35.2, small_tiles: 0.0857}
    matmul fp64: {rate: 58.4, gb_s: 4800.0, latency_us: 3.12, depth: 99.5, small_tiles: 0.0602, throttle: 0.061}
    matmul fp8: {rate: 1540.0, gb_s: 4330.0, latency_us: 3.46, depth: 99.7, small_tiles: 0.15, throttle: 0.17}
    matmul int8: {rate: 938.0, gb_s: 4140.0, latency_us: 3.49, depth: 101.0, small_tiles: 0.15, throttle: 0.029}
    matmul tf32: {rate: 415.0, gb_s: 4010.0, latency_us: 2.63, depth: 68.1, small_tiles: 0.582, throttle: 0.175}
    batched_matmul fp16: {rate: 857.0, gb_s: 4220.0, latency_us: 2.06, depth: 144.0, small_tiles: 0.0236, throttle: 0.303}
    batched_matmul fp32: {rate: 53.5, gb_s: 3590.0, latency_us: 0.503, depth: 40.6, small_tiles: 0.0244}
    half_aligned_matmul fp16: {rate: 253.0, gb_s: 3110.0, latency_us: 5.43, depth: 45.2, small_tiles: 0.0265, throttle: 0.0683}
    unaligned_matmul fp16: {rate: 145.0, gb_s: 2760.0, latency_us: 14.6, depth: 83.0, small_tiles: 0.0177, throttle: 0.0454}
    convolution bf16: {rate: 889.0, gb_s: 4090.0, latency_us: 5.08, depth: 125.0, small_tiles: 0.462, throttle: 0.317}
    convolution fp16: {rate: 899.0, gb_s: 4800.0, latency_us: 6.43, depth: 196.0, small_tiles: 0.345, throttle: 0.317}
    padded_convolution bf16: {rate: 88.3, gb_s: 2860.0, latency_us: 15.2, depth: 158.0, small_tiles: 0.0139, throttle: 0.0154}
    padded_convolution fp16: {rate: 254.0, gb_s: 3170.0, latency_us: 45.6, depth: 22.0, small_tiles: 0.366, throttle: 0.0154}
    transposition: {rate: 0.608, gb_s: 4800.0, latency_us: 1.43}
    attention fp16: {rate: 683.0, gb_s: 4770.0, latency_us: 5.17, depth: 261.0, small_tiles: 0.251, throttle: 0.162}
    flash_attention fp16: {rate: 368.0, gb_s: 4760.0, latency_us: 5.28, depth: 132.0, small_tiles: 0.152, throttle: 0.0452}
    efficient_attention fp16: {rate: 178.0, gb_s: 4770.0, latency_us: 5.3, depth: 98.4, small_tiles: 0.281, throttle: 0.023}
    attention_backward fp16: {rate: 606.0, gb_s: 2000.0, latency_us: 14.4, depth: 392.0, small_tiles: 0.172, throttle: 0.162}
    flash_attention_backward fp16: {rate: 302.0, gb_s: 2850.0, latency_us: 15.4, depth: 156.0, small_tiles: 0.205, throttle: 0.0452}
    efficient_attention_backward fp16: {rate: 142.0, gb_s: 2860.0, latency_us: 14.8, depth: 90.2, small_tiles: 0.218, throttle: 0.023}
    attention_mask: {rate: 606.0, gb_s: 3950.0, latency_us: 1.2}
    attention_dropout: {rate: 1.19, gb_s: 4270.0, latency_us: 1.2}
