question: Does 10% utilization mean that a tenth of the GPU would do?
source: >-
  A Stack Overflow question. Inference takes 0.5 s at about 10% utilization on a TITAN RTX with 72
  SMs; would a Quadro RTX 5000, with two thirds as many, be as fast?
answer:
  - >-
    No. Utilization is the share of time in which any kernel ran, and not a share of the GPU. One
    thread shows {one_thread_looks_full} while it keeps {one_thread_uses_one_sm} SMs busy.
  - >-
    A product that fills the GPU for a tenth of the time shows {tenth_looks_like_a_tenth}. On 16 SMs,
    it takes {tenth_of_sms_is_slower} as long.
  - On 88 SMs, two thirds of an H100's, a product that shows 10% takes {two_thirds_is_slower} as long.

sweep:
  policy: sustained

arms:
  one_thread:
    about: A kernel of one thread, back to back.
    workload: {name: spin, duration_us: 1000}
  tenth:
    about: An fp16 product that fills the GPU, run for a tenth of the time on more and more SMs.
    workload: gemm
    dtype: fp16
    shape.size: 4096
    policy.duty_cycle: 0.1
    placement.sms: [16, 32, 64, 88, null]
    quick: {placement.sms: [16, 88, null]}
    quick_cpu: {shape.size: 128}

claims:
  - name: one_thread_looks_full
    says: One thread shows full utilization
    published: It can show 100%
    metric: gpu_busy
    where: {arm: one_thread}
    above: 0.95
    hardware: gpu
  - name: one_thread_uses_one_sm
    says: One thread keeps about one SM busy
    metric: active_sms
    where: {arm: one_thread}
    near: 1
    within: 0.25
    min_compute_capability: 9.0
  - name: tenth_looks_like_a_tenth
    says: A full-width kernel, run for a tenth of the time, shows 10% utilization
    metric: gpu_busy
    where: {arm: tenth, placement.sms: null}
    near: 0.1
    within: 0.03
    hardware: gpu
  - name: slower_on_fewer_sms
    says: The product's time under load falls as it gets more SMs
    kind: trend
    metric: loaded_time_s
    x: sm_count
    where: {arm: tenth}
    direction: falls
    min_points: 3
    hardware: gpu
  - name: tenth_of_sms_is_slower
    says: On 16 SMs the product takes over twice as long
    kind: ratio
    metric: loaded_time_s
    where: {arm: tenth}
    of: {placement.sms: 16}
    to: {placement.sms: null}
    above: 2
    hardware: gpu
  - name: two_thirds_is_slower
    says: On two thirds of the SMs the product is slower
    published: Likely slower, by an amount that nobody could give
    kind: ratio
    metric: loaded_time_s
    where: {arm: tenth}
    of: {placement.sms: 88}
    to: {placement.sms: null}
    above: 1.1
    hardware: [H100 80GB HBM3, H100 NVL, H200]

figures:
  - kind: bars
    title: Utilization beside the share of the SMs that have work
    y: [gpu_busy, sm_active]
  - kind: lines
    title: Time under load at 10% utilization, by the SMs granted
    x: sm_count
    y: loaded_time_s
    where: {arm: tenth}

labels:
  one_thread: one thread, all the time
  tenth: a product, a tenth of the time
  placement.sms=16: on 16 SMs
  placement.sms=32: on 32 SMs
  placement.sms=64: on 64 SMs
  placement.sms=88: on 88 SMs
  placement.sms=null: on all SMs
