# Written by benchmarks/fit_public.py. Each row is fitted on the times of single operators, from
# sitar-lab/NeuSight at 6945927d (MIT) and ai-dynamo/aiconfigurator at 095f58a5 (Apache-2.0).
# No card here has run experiment=calibration yet. What those sources lack for the H100 and the H200
# comes from their atlas entries, and their attention from the H100's study of it.
- card: Tesla P100-PCIE-16GB
  sms: 56
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 545.0, latency_us: 1.8}
    narrow_softmax: {rate: 0.131, gb_s: 524.0, latency_us: 1.8}
    softmax: {rate: 0.109, gb_s: 312.0, latency_us: 1.8}
    wide_softmax: {rate: 0.109, gb_s: 281.0, latency_us: 1.8}
    layer_norm: {rate: 0.0949, gb_s: 344.0, latency_us: 3.0}
    matmul fp32: {rate: 7.78, gb_s: 420.0, latency_us: 3.5, depth: 41.4, small_tiles: 0.0237, throttle: 0.121}
    batched_matmul fp32: {rate: 9.17, gb_s: 538.0, latency_us: 3.5, depth: 14.9, small_tiles: 0.17, throttle: 0.0379}
- card: Tesla P4
  sms: 20
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 144.0, latency_us: 1.8}
    narrow_softmax: {rate: 0.0383, gb_s: 141.0, latency_us: 1.8}
    softmax: {rate: 0.0319, gb_s: 114.0, latency_us: 1.8}
    wide_softmax: {rate: 0.0319, gb_s: 73.2, latency_us: 1.8}
    layer_norm: {rate: 0.0276, gb_s: 100.0, latency_us: 3.0}
    matmul fp32: {rate: 3.47, gb_s: 110.0, latency_us: 3.5, depth: 0.871, small_tiles: 0.33, throttle: 0.245}
    batched_matmul fp32: {rate: 4.99, gb_s: 143.0, latency_us: 3.5, depth: 0.434, small_tiles: 1.03, throttle: 0.625}
- card: Tesla V100-PCIE-32GB
  sms: 80
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 825.0, latency_us: 1.8}
    narrow_softmax: {rate: 0.197, gb_s: 807.0, latency_us: 1.8}
    softmax: {rate: 0.164, gb_s: 602.0, latency_us: 1.8}
    wide_softmax: {rate: 0.164, gb_s: 392.0, latency_us: 1.8}
    layer_norm: {rate: 0.142, gb_s: 544.0, latency_us: 3.0}
    matmul fp32: {rate: 13.6, gb_s: 680.0, latency_us: 3.5, depth: 19.5, small_tiles: 0.0416, throttle: 0.00401}
    batched_matmul fp32: {rate: 12.1, gb_s: 718.0, latency_us: 3.5, depth: 1.78, small_tiles: 0.032, throttle: 0.00423}
- card: Tesla T4
  sms: 40
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 240.0, latency_us: 1.8}
    narrow_softmax: {rate: 0.114, gb_s: 217.0, latency_us: 1.8}
    softmax: {rate: 0.0954, gb_s: 230.0, latency_us: 1.8}
    wide_softmax: {rate: 0.0954, gb_s: 132.0, latency_us: 1.8}
    layer_norm: {rate: 0.0827, gb_s: 170.0, latency_us: 3.0}
    matmul fp32: {rate: 4.58, gb_s: 184.0, latency_us: 3.5, depth: 34.3, small_tiles: 0.092, throttle: 0.204}
    batched_matmul fp32: {rate: 4.66, gb_s: 184.0, latency_us: 3.5, depth: 34.3, small_tiles: 0.092, throttle: 0.204}
- card: A100-SXM4-40GB
  sms: 108
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 1380.0, latency_us: 1.8}
    narrow_softmax: {rate: 0.274, gb_s: 1370.0, latency_us: 1.8}
    softmax: {rate: 0.228, gb_s: 1290.0, latency_us: 1.8}
    wide_softmax: {rate: 0.228, gb_s: 865.0, latency_us: 1.8}
    layer_norm: {rate: 0.198, gb_s: 1070.0, latency_us: 3.0}
    matmul fp32: {rate: 16.8, gb_s: 1320.0, latency_us: 3.5, depth: 0.974, small_tiles: 0.04, throttle: 0.00836}
    batched_matmul fp32: {rate: 19.4, gb_s: 924.0, latency_us: 3.5, depth: 7.01, small_tiles: 0.921, throttle: 0.145}
- card: A100 80GB PCIe
  sms: 108
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 1680.0, latency_us: 1.8}
    narrow_softmax: {rate: 0.274, gb_s: 1640.0, latency_us: 1.8}
    softmax: {rate: 0.228, gb_s: 1500.0, latency_us: 1.8}
    wide_softmax: {rate: 0.228, gb_s: 1030.0, latency_us: 1.8}
    layer_norm: {rate: 0.198, gb_s: 1280.0, latency_us: 3.0}
    matmul fp32: {rate: 18.3, gb_s: 1620.0, latency_us: 3.5, depth: 0.552, small_tiles: 0.04, throttle: 0.00453}
    batched_matmul fp32: {rate: 19.8, gb_s: 1130.0, latency_us: 3.5, depth: 6.04, small_tiles: 0.952, throttle: 0.0605}
- card: A100-SXM4-80GB
  sms: 108
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 282.0, gb_s: 1510.0, latency_us: 5.44, depth: 138.0, small_tiles: 0.175, throttle: 0.104}
    attention bf16: {rate: 198.0, gb_s: 1110.0, latency_us: 8.0, depth: 84.6, small_tiles: 0.25, throttle: 0.001}
    all_reduce 2: {rate: .inf, gb_s: 160.0, latency_us: 12.3}
    all_reduce 4: {rate: .inf, gb_s: 184.0, latency_us: 16.1}
    all_reduce 8: {rate: .inf, gb_s: 180.0, latency_us: 24.1}
    all_gather 2: {rate: .inf, gb_s: 122.0, latency_us: 11.6}
    all_gather 4: {rate: .inf, gb_s: 157.0, latency_us: 14.2}
    all_gather 8: {rate: .inf, gb_s: 164.0, latency_us: 18.4}
- card: L4
  sms: 58
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 235.0, latency_us: 1.8}
    narrow_softmax: {rate: 0.213, gb_s: 227.0, latency_us: 1.8}
    softmax: {rate: 0.177, gb_s: 236.0, latency_us: 1.8}
    wide_softmax: {rate: 0.177, gb_s: 240.0, latency_us: 1.8}
    layer_norm: {rate: 0.154, gb_s: 229.0, latency_us: 3.0}
    matmul fp32: {rate: 12.3, gb_s: 181.0, latency_us: 3.5, depth: 73.4, small_tiles: 0.0857, throttle: 0.369}
    batched_matmul fp32: {rate: 13.6, gb_s: 189.0, latency_us: 3.5, depth: 5.6, small_tiles: 0.0813, throttle: 0.903}
- card: L40S
  sms: 142
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 291.0, gb_s: 679.0, latency_us: 1.2, depth: 148.0, small_tiles: 0.18, throttle: 0.524}
    matmul fp8: {rate: 375.0, gb_s: 650.0, latency_us: 3.14, depth: 22.9, small_tiles: 0.173, throttle: 0.285}
    attention bf16: {rate: 201.0, gb_s: 709.0, latency_us: 8.0, depth: 142.0, small_tiles: 0.25, throttle: 0.00436}
    all_reduce 2: {rate: .inf, gb_s: 19.4, latency_us: 7.27}
    all_reduce 4: {rate: .inf, gb_s: 5.13, latency_us: 11.5}
    all_reduce 8: {rate: .inf, gb_s: 1.46, latency_us: 21.7}
    all_gather 2: {rate: .inf, gb_s: 18.8, latency_us: 7.49}
    all_gather 4: {rate: .inf, gb_s: 4.71, latency_us: 8.7}
    all_gather 8: {rate: .inf, gb_s: 1.18, latency_us: 13.2}
- card: RTX PRO 6000 Blackwell Server Edition
  sms: 188
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 454.0, gb_s: 1380.0, latency_us: 1.73, depth: 219.0, small_tiles: 0.543, throttle: 0.0685}
    matmul fp8: {rate: 753.0, gb_s: 1060.0, latency_us: 10.4, depth: 0.957, small_tiles: 0.316, throttle: 0.0477}
    all_reduce 2: {rate: .inf, gb_s: 35.3, latency_us: 6.74}
    all_reduce 4: {rate: .inf, gb_s: 25.0, latency_us: 13.4}
    all_reduce 8: {rate: .inf, gb_s: 22.8, latency_us: 26.2}
    all_gather 2: {rate: .inf, gb_s: 30.4, latency_us: 6.14}
    all_gather 4: {rate: .inf, gb_s: 23.1, latency_us: 9.69}
    all_gather 8: {rate: .inf, gb_s: 22.3, latency_us: 15.9}
- card: H100 80GB HBM3
  sms: 132
  source: public measurements by NeuSight and aiconfigurator
  operators:
    matmul fp32: {rate: 52.3, gb_s: 1920.0, latency_us: 3.5, depth: 30.0, small_tiles: 0.282, throttle: 0.00119}
    batched_matmul fp32: {rate: 56.1, gb_s: 2490.0, latency_us: 3.5, depth: 38.0, small_tiles: 0.132, throttle: 0.00101}
    matmul bf16: {rate: 847.0, gb_s: 2820.0, latency_us: 3.61, depth: 129.0, small_tiles: 0.00741, throttle: 0.205}
    all_reduce 2: {rate: .inf, gb_s: 247.0, latency_us: 6.97}
    all_reduce 4: {rate: .inf, gb_s: 306.0, latency_us: 10.6}
    all_reduce 8: {rate: .inf, gb_s: 366.0, latency_us: 17.8}
    all_gather 2: {rate: .inf, gb_s: 199.0, latency_us: 6.14}
    all_gather 4: {rate: .inf, gb_s: 257.0, latency_us: 8.41}
    all_gather 8: {rate: .inf, gb_s: 286.0, latency_us: 12.4}
    elementwise: {rate: .inf, gb_s: 3040.0, latency_us: 1.8}
    matmul fp16: {rate: 809.0, gb_s: 2820.0, latency_us: 3.61, depth: 129.0, small_tiles: 0.00741, throttle: 0.199}
    matmul fp64: {rate: 64.4, gb_s: 2750.0, latency_us: 3.5, depth: 99.6, small_tiles: 0.15, throttle: 0.167}
    matmul fp8: {rate: 1610.0, gb_s: 2760.0, latency_us: 3.48, depth: 99.8, small_tiles: 0.15, throttle: 0.191}
    matmul int8: {rate: 1030.0, gb_s: 2750.0, latency_us: 3.5, depth: 100.0, small_tiles: 0.15, throttle: 0.12}
    matmul tf32: {rate: 436.0, gb_s: 2760.0, latency_us: 3.49, depth: 99.5, small_tiles: 0.15, throttle: 0.167}
    attention bf16: {rate: 640.0, gb_s: 3040.0, latency_us: 6.13, depth: 104.0, small_tiles: 0.25, throttle: 0.205}
- card: H200
  sms: 132
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 814.0, gb_s: 3920.0, latency_us: 3.94, depth: 99.3, small_tiles: 0.000889, throttle: 0.246}
    all_reduce 2: {rate: .inf, gb_s: 258.0, latency_us: 7.02}
    all_reduce 4: {rate: .inf, gb_s: 313.0, latency_us: 10.8}
    all_reduce 8: {rate: .inf, gb_s: 373.0, latency_us: 18.2}
    all_gather 2: {rate: .inf, gb_s: 205.0, latency_us: 6.01}
    all_gather 4: {rate: .inf, gb_s: 268.0, latency_us: 8.41}
    all_gather 8: {rate: .inf, gb_s: 297.0, latency_us: 13.0}
    elementwise: {rate: .inf, gb_s: 4260.0, latency_us: 1.8}
    matmul fp16: {rate: 801.0, gb_s: 3920.0, latency_us: 3.94, depth: 99.3, small_tiles: 0.000889, throttle: 0.263}
    matmul fp64: {rate: 65.6, gb_s: 3940.0, latency_us: 3.5, depth: 99.6, small_tiles: 0.15, throttle: 0.196}
    matmul fp8: {rate: 1630.0, gb_s: 3950.0, latency_us: 3.47, depth: 99.8, small_tiles: 0.15, throttle: 0.246}
    matmul int8: {rate: 1030.0, gb_s: 3940.0, latency_us: 3.5, depth: 100.0, small_tiles: 0.15, throttle: 0.13}
    matmul tf32: {rate: 443.0, gb_s: 3940.0, latency_us: 3.49, depth: 99.5, small_tiles: 0.15, throttle: 0.233}
    attention bf16: {rate: 643.0, gb_s: 4260.0, latency_us: 7.51, depth: 117.0, small_tiles: 0.25, throttle: 0.246}
- card: B200
  sms: 148
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 1570.0, gb_s: 5990.0, latency_us: 3.16, depth: 4.78, small_tiles: 0.00491, throttle: 0.153}
    matmul fp8: {rate: 2600.0, gb_s: 5450.0, latency_us: 6.34, depth: 375.0, small_tiles: 0.262, throttle: 0.322}
    all_reduce 2: {rate: .inf, gb_s: 450.0, latency_us: 10.8}
    all_reduce 4: {rate: .inf, gb_s: 450.0, latency_us: 16.0}
    all_reduce 8: {rate: .inf, gb_s: 450.0, latency_us: 26.5}
    all_gather 2: {rate: .inf, gb_s: 395.0, latency_us: 9.82}
    all_gather 4: {rate: .inf, gb_s: 450.0, latency_us: 12.7}
    all_gather 8: {rate: .inf, gb_s: 450.0, latency_us: 18.5}
- card: GB200
  sms: 152
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 1840.0, gb_s: 6190.0, latency_us: 2.95, depth: 29.3, small_tiles: 0.0335, throttle: 0.327}
    matmul fp8: {rate: 2840.0, gb_s: 5400.0, latency_us: 6.26, depth: 358.0, small_tiles: 0.333, throttle: 0.228}
    all_reduce 2: {rate: .inf, gb_s: 450.0, latency_us: 11.5}
    all_reduce 4: {rate: .inf, gb_s: 450.0, latency_us: 16.5}
    all_gather 2: {rate: .inf, gb_s: 398.0, latency_us: 10.3}
    all_gather 4: {rate: .inf, gb_s: 450.0, latency_us: 12.8}
