# Dense peaks in TFLOP/s, with fp32 accumulation, by the name that the driver gives the card.
# Each is sms × clock × a power of two, which a test checks. tensor_clock_mhz is given where the
# datasheet rates the 32-bit and narrower tensor-core types at another clock. fp64 is the
# tensor-core rate where there is one. fp16_accumulate is the rate with fp16 accumulation.
# memory_gib is the advertised size, of which ECC and the driver take a part. Desktop cards run
# past the clock on their datasheet, by a factor of up to about boost.
#
# public_tflops are medians over large products, computed from others' measurements. Those in fp32
# are from sitar-lab/NeuSight at 6945927d (MIT), for sizes from 1,024. Those in bf16 and fp8 are
# from ai-dynamo/aiconfigurator at 095f58a5 (Apache-2.0), for sizes from 4,096. The T4's in fp16 is
# second-hand. least_lanes is for cards that AWS wires to eight lanes, by aws/aws-k8s-tester.
#
# The P100's published 18.7 in fp16 needs fp16 accumulation, which torch uses only from the V100 on.
- names: [Tesla P100-PCIE-16GB]
  memory_gib: 16
  sms: 56
  clock_mhz: 1303
  bandwidth_gb_s: 732
  tflops: {fp64: 4.7, fp32: 9.3, fp16: 9.3}
  public_tflops: {fp32: 6.8}
- names: [Tesla P4]
  memory_gib: 8
  has_inline_ecc: true
  sms: 20
  clock_mhz: 1063
  boost: 1.45
  bandwidth_gb_s: 192
  tflops: {fp64: 0.17, fp32: 5.44, fp16: 5.44}
- &v100
  names: [Tesla V100-SXM2-16GB]
  memory_gib: 16
  sms: 80
  clock_mhz: 1530
  bandwidth_gb_s: 900
  tflops: {fp64: 7.8, fp32: 15.7, fp16: 125}
- <<: *v100
  names: [Tesla V100-SXM2-32GB]
  memory_gib: 32
# The clock is the one that the published rates imply. The card's highest is 1380 MHz.
- &v100_pcie
  names: [Tesla V100-PCIE-16GB]
  memory_gib: 16
  sms: 80
  clock_mhz: 1370
  bandwidth_gb_s: 900
  tflops: {fp64: 7, fp32: 14, fp16: 112}
  public_tflops: {fp32: 13.5}
- <<: *v100_pcie
  names: [Tesla V100-PCIE-32GB]
  memory_gib: 32
- names: [Tesla V100S-PCIE-32GB]
  memory_gib: 32
  sms: 80
  clock_mhz: 1597
  bandwidth_gb_s: 1134
  tflops: {fp64: 8.2, fp32: 16.4, fp16: 130}
- names: [Tesla T4]
  memory_gib: 16
  has_inline_ecc: true
  sms: 40
  clock_mhz: 1590
  bandwidth_gb_s: 320
  tflops: {fp64: 0.254, fp32: 8.1, fp16: 65, int8: 130}
  public_tflops: {fp32: 4.0, fp16: 24}
- names: [TITAN RTX]
  memory_gib: 24
  sms: 72
  clock_mhz: 1770
  boost: 1.25
  bandwidth_gb_s: 672
  tflops: {fp64: 0.51, fp32: 16.3, fp16: 130, int8: 261}
- names: [Quadro RTX 5000]
  memory_gib: 16
  sms: 48
  clock_mhz: 1815
  boost: 1.25
  bandwidth_gb_s: 448
  tflops: {fp64: 0.35, fp32: 11.2, fp16: 89.2, int8: 178}
- &a100
  names: [A100-SXM4-40GB, A100-PCIE-40GB]
  memory_gib: 40
  l2_mib: 40
  sms: 108
  clock_mhz: 1410
  bandwidth_gb_s: 1555
  tflops: {fp64: 19.5, fp32: 19.5, tf32: 156, fp16: 312, bf16: 312, int8: 624}
  public_tflops: {fp32: 15.7}
- <<: *a100
  names: [A100 80GB PCIe]
  memory_gib: 80
  bandwidth_gb_s: 1935
  public_tflops: {fp32: 17.3}
- <<: *a100
  names: [A100-SXM4-80GB]
  memory_gib: 80
  bandwidth_gb_s: 2039
  public_tflops: {bf16: 248}
- names: [A10]
  memory_gib: 24
  has_inline_ecc: true
  sms: 72
  clock_mhz: 1695
  bandwidth_gb_s: 600
  tflops: {fp32: 31.2, tf32: 62.5, fp16: 125, bf16: 125, int8: 250}
# It has more SMs than the A10, and tensor cores of half the rate.
- names: [A10G]
  memory_gib: 24
  has_inline_ecc: true
  sms: 80
  clock_mhz: 1710
  bandwidth_gb_s: 600
  tflops: {fp32: 35, tf32: 35, fp16: 70, bf16: 70}
- names: [A40]
  memory_gib: 48
  has_inline_ecc: true
  sms: 84
  clock_mhz: 1740
  bandwidth_gb_s: 696
  tflops: {fp64: 0.585, fp32: 37.4, tf32: 74.8, fp16: 149.7, bf16: 149.7, int8: 299.3}
- names: [RTX A6000]
  memory_gib: 48
  sms: 84
  clock_mhz: 1800
  boost: 1.25
  bandwidth_gb_s: 768
  tflops: {fp64: 0.605, fp32: 38.7, tf32: 77.4, fp16: 154.8, bf16: 154.8, int8: 309.7}
- names: [L4]
  memory_gib: 24
  has_inline_ecc: true
  l2_mib: 48
  sms: 58
  clock_mhz: 2040
  bandwidth_gb_s: 300
  tflops: {fp64: 0.473, fp32: 30.3, tf32: 60.6, fp16: 121, bf16: 121, fp8: 242, int8: 242}
  public_tflops: {fp32: 9.0}
  least_lanes: 8
# The 362 that is published for 16 bits fits neither the clock nor the row's other figures.
- names: [L40S]
  memory_gib: 48
  has_inline_ecc: true
  l2_mib: 96
  sms: 142
  clock_mhz: 2520
  bandwidth_gb_s: 864
  tflops: {fp64: 1.43, fp32: 91.6, tf32: 183, fp16: 366, bf16: 366, fp8: 733, int8: 733}
  public_tflops: {bf16: 195, fp8: 307}
- names: [GeForce RTX 3080]
  alias: GeForce RTX 3080 10GB
  memory_gib: 10
  sms: 68
  clock_mhz: 1710
  boost: 1.25
  bandwidth_gb_s: 760
  tflops: {fp64: 0.465, fp32: 29.8, tf32: 29.8, fp16: 59.5, fp16_accumulate: 119, bf16: 59.5,
           int8: 238}
- names: [GeForce RTX 3080 12GB]
  variant_of: GeForce RTX 3080
  memory_gib: 12
  sms: 70
  clock_mhz: 1710
  boost: 1.25
  bandwidth_gb_s: 912
  tflops: {fp64: 0.479, fp32: 30.6, tf32: 30.6, fp16: 61.3, fp16_accumulate: 122.6, bf16: 61.3,
           int8: 245}
- names: [GeForce RTX 3090]
  memory_gib: 24
  sms: 82
  clock_mhz: 1695
  boost: 1.25
  bandwidth_gb_s: 936
  tflops: {fp64: 0.556, fp32: 35.6, tf32: 35.6, fp16: 71, fp16_accumulate: 142, bf16: 71, int8: 284}
- names: [GeForce RTX 4090]
  memory_gib: 24
  l2_mib: 72
  sms: 128
  clock_mhz: 2520
  boost: 1.25
  bandwidth_gb_s: 1008
  tflops: {fp64: 1.29, fp32: 82.6, tf32: 82.6, fp16: 165.2, fp16_accumulate: 330.3, bf16: 165.2,
           fp8: 330.3, int8: 660.6}
- names: [GeForce RTX 5090]
  memory_gib: 32
  l2_mib: 96
  sms: 170
  clock_mhz: 2407
  boost: 1.25
  bandwidth_gb_s: 1792
  tflops: {fp64: 1.64, fp32: 104.8, tf32: 104.8, fp16: 209.5, fp16_accumulate: 419, bf16: 209.5,
           fp8: 419, int8: 838}
- names: [RTX PRO 6000 Blackwell Workstation Edition]
  alias: RTX PRO 6000 Workstation
  memory_gib: 96
  l2_mib: 128
  sms: 188
  clock_mhz: 2617
  boost: 1.25
  bandwidth_gb_s: 1792
  tflops: {fp64: 1.97, fp32: 126, tf32: 251.9, fp16: 503.8, bf16: 503.8, fp8: 1007.6, int8: 1007.6}
- names: [RTX PRO 6000 Blackwell Max-Q Workstation Edition]
  memory_gib: 96
  l2_mib: 128
  sms: 188
  clock_mhz: 2280
  boost: 1.25
  bandwidth_gb_s: 1792
  tflops: {fp64: 1.71, fp32: 109.7, tf32: 219.5, fp16: 438.9, bf16: 438.9, fp8: 877.9, int8: 877.9}
# Of its published rates only tf32's fits the clock. The others are rounded up, such as fp32 to 120.
- names: [RTX PRO 6000 Blackwell Server Edition]
  memory_gib: 96
  l2_mib: 128
  sms: 188
  clock_mhz: 2430
  bandwidth_gb_s: 1597
  tflops: {fp64: 1.83, fp32: 117, tf32: 234, fp16: 467.8, bf16: 467.8, fp8: 935.6, int8: 935.6}
  public_tflops: {bf16: 396, fp8: 666}
- names: [H100 PCIe]
  memory_gib: 80
  l2_mib: 50
  sms: 114
  clock_mhz: 1755
  tensor_clock_mhz: 1620
  bandwidth_gb_s: 2000
  tflops: {fp64: 51.2, fp32: 51.2, tf32: 378, fp16: 756, bf16: 756, fp8: 1513, int8: 1513}
- &h100_nvl
  names: [H100 NVL]
  memory_gib: 94
  l2_mib: 50
  sms: 132
  clock_mhz: 1785
  tensor_clock_mhz: 1545
  bandwidth_gb_s: 3900
  tflops: {fp64: 60, fp32: 60, tf32: 417.5, fp16: 835.5, bf16: 835.5, fp8: 1670.5, int8: 1670.5}
- &h100
  names: [H100 80GB HBM3]
  alias: H100 SXM
  memory_gib: 80
  l2_mib: 50
  sms: 132
  clock_mhz: 1980
  tensor_clock_mhz: 1830
  bandwidth_gb_s: 3350
  tflops: {fp64: 66.9, fp32: 66.9, tf32: 494.7, fp16: 989.4, bf16: 989.4, fp8: 1978.9, int8: 1978.9}
- <<: *h100
  names: [H200]
  alias: H200 SXM
  memory_gib: 141
  l2_mib: 60
  bandwidth_gb_s: 4800
- <<: *h100_nvl
  names: [H200 NVL]
  memory_gib: 141
  bandwidth_gb_s: 4800
# 120GB and 480GB are the CPU's memory.
- <<: *h100
  names: [GH200 96GB HBM3, GH200 120GB, GH200 480GB]
  alias: null
  memory_gib: 96
  bandwidth_gb_s: 4000
- <<: *h100
  names: [GH200 144G HBM3e]
  alias: GH200 144GB
  memory_gib: 144
  bandwidth_gb_s: 4900
# The clocks are those that the published rates imply.
- names: [B200]
  memory_gib: 180
  l2_mib: 126
  sms: 148
  clock_mhz: 1965
  tensor_clock_mhz: 1856
  bandwidth_gb_s: 7700
  tflops: {fp64: 37, fp32: 75, tf32: 1125, fp16: 2250, bf16: 2250, fp8: 4500, int8: 4500}
  public_tflops: {bf16: 1453, fp8: 2138}
- names: [GB200]
  memory_gib: 186
  l2_mib: 126
  sms: 152
  clock_mhz: 2062
  tensor_clock_mhz: 2008
  bandwidth_gb_s: 8000
  tflops: {fp64: 40, fp32: 80, tf32: 1250, fp16: 2500, bf16: 2500, fp8: 5000, int8: 5000}
  public_tflops: {bf16: 1570, fp8: 2360}
