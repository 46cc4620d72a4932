# Written by benchmarks/fit_public.py. Each row is fitted on the times of single operators, from
# sitar-lab/NeuSight at 6945927d (MIT) and ai-dynamo/aiconfigurator at 095f58a5 (Apache-2.0).
# The H100 and the H200 have only their collectives here, and the rest from experiment=calibration.
- card: Tesla P100-PCIE-16GB
  sms: 56
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 545.0, latency_us: 1.5}
    narrow_softmax: {rate: 0.286, gb_s: 541.0, latency_us: 1.5, depth: 80.8}
    softmax: {rate: 0.142, gb_s: 324.0, latency_us: 1.5}
    wide_softmax: {rate: 0.511, gb_s: 282.0, latency_us: 1.5, least_rows: 1.0}
    layer_norm: {rate: 1.34, gb_s: 345.0, latency_us: 3.0, depth: 1020.0}
    matmul fp32: {rate: 7.77, gb_s: 420.0, latency_us: 3.5, depth: 41.4, small_tiles: 0.0237, throttle: 0.12}
    batched_matmul fp32: {rate: 9.17, gb_s: 537.0, latency_us: 3.5, depth: 14.9, small_tiles: 0.17, throttle: 0.0377}
- card: Tesla P4
  sms: 20
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 144.0, latency_us: 1.5}
    narrow_softmax: {rate: 0.0853, gb_s: 144.0, latency_us: 1.5, depth: 79.9}
    softmax: {rate: 0.0425, gb_s: 121.0, latency_us: 1.5}
    wide_softmax: {rate: 0.149, gb_s: 73.3, latency_us: 1.5, least_rows: 1.0}
    layer_norm: {rate: 0.567, gb_s: 100.0, latency_us: 3.0, depth: 899.0}
    matmul fp32: {rate: 3.46, gb_s: 110.0, latency_us: 3.5, depth: 0.876, small_tiles: 0.33, throttle: 0.243}
    batched_matmul fp32: {rate: 5.07, gb_s: 143.0, latency_us: 3.5, depth: 0.416, small_tiles: 1.03, throttle: 0.685}
- card: Tesla V100-PCIE-32GB
  sms: 80
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 825.0, latency_us: 1.5}
    narrow_softmax: {rate: 0.46, gb_s: 831.0, latency_us: 1.5, depth: 77.9}
    softmax: {rate: 0.217, gb_s: 642.0, latency_us: 1.5}
    wide_softmax: {rate: 0.767, gb_s: 392.0, latency_us: 1.5, least_rows: 1.0}
    layer_norm: {rate: 2.49, gb_s: 544.0, latency_us: 3.0, depth: 941.0}
    matmul fp32: {rate: 13.6, gb_s: 676.0, latency_us: 3.5, depth: 19.5, small_tiles: 0.0416, throttle: 0.00399}
    batched_matmul fp32: {rate: 12.1, gb_s: 718.0, latency_us: 3.5, depth: 1.78, small_tiles: 0.032, throttle: 0.0042}
- card: Tesla T4
  sms: 40
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 240.0, latency_us: 1.5}
    narrow_softmax: {rate: 0.258, gb_s: 219.0, latency_us: 1.5, depth: 79.3}
    softmax: {rate: 0.128, gb_s: 236.0, latency_us: 1.5}
    wide_softmax: {rate: 0.445, gb_s: 132.0, latency_us: 1.5, least_rows: 1.0}
    layer_norm: {rate: 1.21, gb_s: 170.0, latency_us: 3.0, depth: 1030.0}
    matmul fp32: {rate: 4.6, gb_s: 184.0, latency_us: 3.5, depth: 34.1, small_tiles: 0.0916, throttle: 0.209}
    batched_matmul fp32: {rate: 4.99, gb_s: 229.0, latency_us: 3.5, depth: 6.48, small_tiles: 0.135, throttle: 0.465}
- card: A100-SXM4-40GB
  sms: 108
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 1380.0, latency_us: 1.5}
    narrow_softmax: {rate: 0.635, gb_s: 1430.0, latency_us: 1.5, depth: 78.3}
    softmax: {rate: 0.328, gb_s: 1480.0, latency_us: 1.5}
    wide_softmax: {rate: 1.07, gb_s: 869.0, latency_us: 1.5, least_rows: 1.0}
    layer_norm: {rate: 5.31, gb_s: 1070.0, latency_us: 3.0, depth: 865.0}
    matmul fp32: {rate: 16.8, gb_s: 1340.0, latency_us: 3.5, depth: 1.09, small_tiles: 0.04, throttle: 0.00814}
    batched_matmul fp32: {rate: 19.4, gb_s: 938.0, latency_us: 3.5, depth: 7.18, small_tiles: 0.922, throttle: 0.145}
- card: A100 80GB PCIe
  sms: 108
  source: public measurements by NeuSight
  operators:
    elementwise: {rate: .inf, gb_s: 1680.0, latency_us: 1.5}
    narrow_softmax: {rate: 0.614, gb_s: 1760.0, latency_us: 1.5, depth: 79.9}
    softmax: {rate: 0.338, gb_s: 1810.0, latency_us: 1.5}
    wide_softmax: {rate: 1.07, gb_s: 1040.0, latency_us: 1.5, least_rows: 1.0}
    layer_norm: {rate: 5.84, gb_s: 1280.0, latency_us: 3.0, depth: 853.0}
    matmul fp32: {rate: 18.3, gb_s: 1630.0, latency_us: 3.5, depth: 0.673, small_tiles: 0.04, throttle: 0.00385}
    batched_matmul fp32: {rate: 19.8, gb_s: 1140.0, latency_us: 3.5, depth: 6.09, small_tiles: 0.952, throttle: 0.0603}
- card: A100-SXM4-80GB
  sms: 108
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 282.0, gb_s: 1510.0, latency_us: 5.44, depth: 138.0, small_tiles: 0.175, throttle: 0.105}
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
    elementwise: {rate: .inf, gb_s: 235.0, latency_us: 1.5}
    narrow_softmax: {rate: 0.477, gb_s: 227.0, latency_us: 1.5, depth: 79.7}
    softmax: {rate: 0.237, gb_s: 238.0, latency_us: 1.5}
    wide_softmax: {rate: 0.829, gb_s: 240.0, latency_us: 1.5, least_rows: 1.0}
    layer_norm: {rate: 1.53, gb_s: 229.0, latency_us: 3.0, depth: 1280.0}
    matmul fp32: {rate: 12.3, gb_s: 186.0, latency_us: 3.5, depth: 73.7, small_tiles: 0.0857, throttle: 0.367}
    batched_matmul fp32: {rate: 12.4, gb_s: 189.0, latency_us: 3.5, depth: 3.67, small_tiles: 0.0777, throttle: 0.708}
- card: L40S
  sms: 142
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 290.0, gb_s: 678.0, latency_us: 1.19, depth: 148.0, small_tiles: 0.18, throttle: 0.522}
    matmul fp8: {rate: 375.0, gb_s: 650.0, latency_us: 3.14, depth: 23.2, small_tiles: 0.173, throttle: 0.284}
    attention bf16: {rate: 201.0, gb_s: 709.0, latency_us: 8.0, depth: 142.0, small_tiles: 0.25, throttle: 0.0039}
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
    matmul bf16: {rate: 454.0, gb_s: 1380.0, latency_us: 1.73, depth: 219.0, small_tiles: 0.543, throttle: 0.0689}
    matmul fp8: {rate: 753.0, gb_s: 1060.0, latency_us: 10.4, depth: 0.956, small_tiles: 0.316, throttle: 0.0471}
    all_reduce 2: {rate: .inf, gb_s: 35.3, latency_us: 6.74}
    all_reduce 4: {rate: .inf, gb_s: 25.0, latency_us: 13.4}
    all_reduce 8: {rate: .inf, gb_s: 22.8, latency_us: 26.2}
    all_gather 2: {rate: .inf, gb_s: 30.4, latency_us: 6.14}
    all_gather 4: {rate: .inf, gb_s: 23.1, latency_us: 9.69}
    all_gather 8: {rate: .inf, gb_s: 22.3, latency_us: 15.9}
- card: H100 80GB HBM3
  sms: 132
  source: public measurements by aiconfigurator
  operators:
    all_reduce 2: {rate: .inf, gb_s: 247.0, latency_us: 6.97}
    all_reduce 4: {rate: .inf, gb_s: 306.0, latency_us: 10.6}
    all_reduce 8: {rate: .inf, gb_s: 366.0, latency_us: 17.8}
    all_gather 2: {rate: .inf, gb_s: 199.0, latency_us: 6.14}
    all_gather 4: {rate: .inf, gb_s: 257.0, latency_us: 8.41}
    all_gather 8: {rate: .inf, gb_s: 286.0, latency_us: 12.4}
- card: H200
  sms: 132
  source: public measurements by aiconfigurator
  operators:
    all_reduce 2: {rate: .inf, gb_s: 258.0, latency_us: 7.02}
    all_reduce 4: {rate: .inf, gb_s: 313.0, latency_us: 10.8}
    all_reduce 8: {rate: .inf, gb_s: 373.0, latency_us: 18.2}
    all_gather 2: {rate: .inf, gb_s: 205.0, latency_us: 6.01}
    all_gather 4: {rate: .inf, gb_s: 268.0, latency_us: 8.41}
    all_gather 8: {rate: .inf, gb_s: 297.0, latency_us: 13.0}
- card: B200
  sms: 148
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 1570.0, gb_s: 5990.0, latency_us: 3.16, depth: 4.77, small_tiles: 0.00491, throttle: 0.153}
    matmul fp8: {rate: 2600.0, gb_s: 5450.0, latency_us: 6.34, depth: 374.0, small_tiles: 0.262, throttle: 0.319}
    all_reduce 2: {rate: .inf, gb_s: 484.0, latency_us: 10.9}
    all_reduce 4: {rate: .inf, gb_s: 587.0, latency_us: 16.2}
    all_reduce 8: {rate: .inf, gb_s: 498.0, latency_us: 26.6}
    all_gather 2: {rate: .inf, gb_s: 395.0, latency_us: 9.82}
    all_gather 4: {rate: .inf, gb_s: 524.0, latency_us: 12.9}
    all_gather 8: {rate: .inf, gb_s: 527.0, latency_us: 18.6}
- card: GB200
  sms: 152
  source: public measurements by aiconfigurator
  operators:
    matmul bf16: {rate: 1840.0, gb_s: 6190.0, latency_us: 2.95, depth: 29.3, small_tiles: 0.0336, throttle: 0.327}
    matmul fp8: {rate: 2840.0, gb_s: 5400.0, latency_us: 6.26, depth: 358.0, small_tiles: 0.333, throttle: 0.226}
    all_reduce 2: {rate: .inf, gb_s: 488.0, latency_us: 11.5}
    all_reduce 4: {rate: .inf, gb_s: 587.0, latency_us: 16.7}
    all_gather 2: {rate: .inf, gb_s: 398.0, latency_us: 10.3}
    all_gather 4: {rate: .inf, gb_s: 522.0, latency_us: 12.9}
