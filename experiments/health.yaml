# What `gpuexp check` runs. To change a bound, copy it: gpuexp new health --from health
question: Is this GPU healthy?
overall:
  holds: Healthy.
  fails: Not healthy.
  inconclusive: No fault was found, but not everything could be checked.

sweep:
  placement.device: cuda
  monitor: clocks+neighbours+health
  timeout_s: 120
  # A process for each product would add ten seconds.
  share_process: true
quick_cpu:
  placement.device: cpu
each_gpu: [burst, sustained, memory, host_link, peer, soak, patterns, launch]

arms:
  burst:
    about: Products of 8192³ in short bursts, before the card is warm.
    dtype: &dtypes [fp64, fp32, tf32, fp16, bf16, fp8, int8]
    shape.size: 8192
    policy: {name: burst, time_limit_s: 0.7}
    monitor: neighbours
    quick: &one_dtype {dtype: bf16}
    quick_cpu: &small {shape.size: 128}
  sustained:
    about: The same products under continuous load.
    dtype: *dtypes
    shape.size: 8192
    # At the power limit the clock swings about once a second, and one swing looks like a drift.
    policy: {name: sustained, settle_s: 0.6, window_s: 2}
    quick: *one_dtype
    quick_cpu: {<<: *small, policy: &brief {settle_s: 0, window_s: 0.1}}
  memory:
    about: A copy of 1 GiB within the GPU's memory.
    workload: stream
    shape.bytes: 1GiB
    policy: &short {name: sustained, settle_s: 0.1, window_s: 0.5}
    quick_cpu: &few_bytes {shape.bytes: 4MiB, policy: *brief}
  host_link:
    about: Pinned copies of 1 GiB, to the GPU and from it.
    workload: {name: copy, direction: [h2d, d2h]}
    shape.bytes: 1GiB
    policy: *short
    quick_cpu: *few_bytes
  peer:
    about: A copy of 1 GiB to the next GPU.
    workload: {name: copy, direction: peer}
    shape.bytes: 1GiB
    policy: *short
    quick_cpu: {<<: *few_bytes, workload.direction: d2d}
  all_reduce:
    about: A sum of 1 GiB over all GPUs.
    workload: collective
    shape.bytes: 1GiB
    policy: *short
    monitor: none
    quick_cpu: *few_bytes
  soak:
    about: One product over and over at full load, each result compared with the first.
    workload: burn
    # Every card has it.
    dtype: fp16
    shape.size: 8192
    policy: {name: sustained, settle_s: 0.5, window_s: 4}
    quick_cpu: {<<: *small, policy: *brief}
  patterns:
    about: Four patterns, written to 90% of the free memory and read back.
    workload: memtest
    policy: {name: fixed, warmup: 0, iterations: 1}
    timer: wall
    quick_cpu: {shape.bytes: 4MiB}
  launch:
    about: An empty kernel, launched and waited for. It runs last, so its error counts cover all.
    workload: {name: spin, duration_us: 0}
    policy: paced
    monitor: auto+health

claims:
  # The card's state comes first, since a fault there explains a low rate.
  - name: all_sms
    says: All SMs are there
    metric: sm_count
    where: {arm: soak}
    relative_to: rated_sms
    above: 1
    hardware: gpu
    cause: The process has only a part of the card, through MIG, MPS, a virtual GPU or placement.sms.
    fix: Remove that limit. If you rent a whole card, give the provider these two numbers.
  - name: no_mig
    says: MIG is off
    metric: mig_enabled
    where: {arm: launch}
    below: 0
    hardware: gpu
    cause: The card is split into slices, and this process has one of them.
    fix: Ask for a whole card, or have the administrator turn MIG off.
  - name: no_other_process
    says: No other process has the GPU open
    metric: other_processes
    where: {arm: [burst, sustained, soak]}
    reduce: max
    if_supported: true
    below: 0
    hardware: gpu
    cause: Another program uses this card.
    fix: nvidia-smi lists them. End them and check again. If they are not yours, tell the provider.
  - name: no_time_taken
    says: Nothing else takes the GPU's time
    metric: gpu_taken_share
    where: {arm: launch}
    below: 0.05
    hardware: gpu
    cause: Another process or tenant takes turns on this card, whether or not nvidia-smi shows it.
    fix: End your other GPU programs. If there are none, tell the provider that the card is shared.
  - name: power_limit
    says: The power limit is not under its default
    metric: power_limit_w
    where: {arm: soak}
    relative_to: default_power_limit_w
    above: 1
    hardware: gpu
    cause: The limit was lowered, so the card holds a lower clock under load.
    fix: Ask the administrator or the provider to restore it. 'nvidia-smi -q -d POWER' shows both.
  - name: not_too_hot
    says: Heat does not slow the card
    metric: throttled_thermal
    where: {arm: [sustained, soak]}
    reduce: max
    if_supported: true
    below: 0.02
    hardware: gpu
    cause: The cooling does not keep up, through a fan, the airflow or a loose heat sink.
    fix: Have the cooling checked. Send 'nvidia-smi -q -d TEMPERATURE,PERFORMANCE', taken under load.
  - name: no_hardware_slowdown
    says: The hardware does not cut the clock
    metric: throttled_hardware
    where: {arm: [sustained, soak]}
    reduce: max
    if_supported: true
    below: 0.02
    hardware: gpu
    explained_by: not_too_hot
    cause: The power supply signals that it is overloaded, or the card draws too much.
    fix: Have the supply and its cables checked. Send 'nvidia-smi -q -d PERFORMANCE'.
  - name: link_width
    says: The loaded link has all its lanes
    metric: link_lanes
    where: {arm: host_link}
    relative_to: link_needed_lanes
    above: 1
    hardware: gpu
    cause: The card or its riser is badly seated, or the slot has fewer lanes.
    fix: Have the card reseated or moved. Send 'nvidia-smi -q', which has the link's width.
  - name: link_generation
    says: The loaded link runs at its highest generation
    metric: link_generation
    where: {arm: host_link}
    relative_to: link_max_generation
    above: 1
    hardware: gpu
    cause: The link fell back to a slower generation, through errors or a firmware setting.
    fix: Have the riser and the firmware checked. Send 'nvidia-smi -q', taken during a copy.
  - name: no_uncorrected_errors
    says: ECC has met no error that it could not correct
    metric: ecc_uncorrected
    where: {arm: launch}
    below: 0
    hardware: gpu
    cause: The memory has lost data since the driver was loaded.
    fix: Distrust recent results. Have the card reset, and replaced if it happens again.
  - name: no_sram_errors
    says: The chip's own memory is within NVIDIA's limit of errors
    metric: sram_threshold_exceeded
    where: {arm: launch}
    below: 0
    hardware: gpu
    min_compute_capability: 8.0
    cause: A cache or a register file keeps losing data, and those have no spares.
    fix: Ask for another card. Send 'nvidia-smi -q -d ECC'.
  - name: few_corrected_errors
    says: ECC has corrected few errors
    metric: ecc_corrected
    where: {arm: launch}
    below: 10000
    hardware: gpu
    cause: Some memory cells are failing. Results are still right.
    fix: Have the card reset, so that it can replace those rows. Send 'nvidia-smi -q -d ECC'.
  - name: no_remap_pending
    says: No bad row waits to be replaced
    metric: row_remap_pending
    where: {arm: launch}
    below: 0
    hardware: gpu
    min_compute_capability: 8.0
    cause: A row of memory is bad, and a spare takes its place only at the next reset.
    fix: Have the card reset or the machine restarted.
  - name: no_remap_failed
    says: Every bad row could be replaced
    metric: row_remap_failed
    where: {arm: launch}
    below: 0
    hardware: gpu
    min_compute_capability: 8.0
    cause: The card could not replace a bad row of memory.
    fix: Ask for another card. Send 'nvidia-smi -q -d ROW_REMAPPER'.

  - name: no_retirement_pending
    says: No bad page waits to be retired
    metric: page_retirement_pending
    where: {arm: launch}
    below: 0
    hardware: gpu
    max_compute_capability: 7.5
    cause: A page of memory is bad, and stays in use until the driver is loaded again.
    fix: Have the card reset or the machine restarted.
  - name: few_retired_pages
    says: Few pages have been retired
    published: DCGM fails a card at 60, or at 63 in its later releases
    metric: pages_retired
    where: {arm: launch}
    below: 59
    hardware: gpu
    max_compute_capability: 7.5
    cause: So much of the memory has failed that the card cannot retire many more pages.
    fix: Ask for another card. Send 'nvidia-smi -q -d PAGE_RETIREMENT'.
  - name: same_products
    says: Under full load, a product gives the same bits every time
    kind: runs
    where: {arm: soak}
    hardware: gpu
    cause: If bits differ, the card computes wrongly under load, through a defect or overclocking.
    fix: Distrust its results. Repeat with --soak 10min, and ask for another card if it recurs.
  - name: memory_patterns
    says: The memory returns what was written
    kind: runs
    where: {arm: patterns}
    hardware: gpu
    cause: If words read back wrong, the memory is faulty or overclocked.
    fix: Distrust its results, and ask for another card. Send this message.
  - name: all_else_runs
    says: Every other measurement ends, with a right result
    kind: runs
    where: {arm: [burst, sustained, memory, host_link, peer, all_reduce, launch]}
    if_supported: true
    hardware: gpu
    cause: A fault of the card, the driver or the installed libraries.
    fix: Run 'gpuexp doctor', and look for Xid errors in the kernel's log.

  - name: burst_rates
    says: Products reach their rate in bursts
    metric: tflops
    where: {arm: burst, dtype: &floats [fp64, fp32, tf32, fp16, bf16, fp8]}
    relative_to: atlas
    above: 0.9
    or_datasheet: 0.4
    <<: &slow_products
      if_supported: true
      hardware: gpu
      explained_by:
        [all_sms, no_mig, no_other_process, no_time_taken, power_limit, not_too_hot, no_hardware_slowdown]
      cause: The clock is locked or held low, or the math library is slower than the atlas's.
      fix: Read 'nvidia-smi -q -d CLOCK' and the report's findings. Send the report to the provider.
  - name: sustained_rates
    says: Products reach their rate under continuous load
    metric: tflops
    where: {arm: sustained, dtype: *floats}
    relative_to: atlas
    above: 0.88
    or_datasheet: 0.3
    <<: *slow_products
  # torch's int8 product reaches only half of a healthy H100's datasheet.
  - name: int8_rates
    says: Products of integers reach their rate
    metric: tflops
    where: {arm: [burst, sustained], dtype: int8}
    relative_to: atlas
    above: 0.88
    or_datasheet: 0.2
    <<: *slow_products
  - name: memory_bandwidth
    says: The memory reaches its bandwidth
    metric: bandwidth_gb_s
    where: {arm: memory}
    relative_to: atlas
    above: 0.9
    or_datasheet: 0.65
    hardware: gpu
    explained_by: [all_sms, no_mig, no_other_process, no_time_taken, not_too_hot]
    cause: The memory's clock is held low.
    fix: Read 'nvidia-smi -q -d CLOCK'. Send the report to the provider.
  - name: host_link_rates
    says: Copies to and from the host reach their rate
    metric: bandwidth_gb_s
    where: {arm: host_link}
    relative_to: atlas
    above: 0.88
    or_datasheet: 0.55
    hardware: gpu
    explained_by: [link_width, link_generation, no_other_process, no_time_taken]
    cause: >-
      The host and not the card. Others share the link or the host's memory, that memory is on a far
      node, or the slot is of an older generation.
    fix: Check again with placement.numa=local. If it stays, send the report to the provider.
  - name: launch_latency
    says: A kernel is launched and waited for quickly
    metric: time_s
    where: {arm: launch}
    below: 60us
    hardware: gpu
    explained_by: [no_other_process, no_time_taken]
    cause: The host's CPU is slow or busy, or a virtual machine delays the driver.
    fix: Check again on an idle host. Work that has many small kernels will suffer most.

  - name: cards_compute_alike
    says: No card computes more slowly than the others
    metric: tflops
    where: {arm: [burst, sustained]}
    <<: &odd_one_out
      relative_to: others
      across: placement.device
      above: 0.92
      if_supported: true
      hardware: gpu
      cause: The card that is named differs from the others, and a job on all of them waits for it.
      fix: Leave it out with CUDA_VISIBLE_DEVICES, and send the report to the provider.
  - name: cards_copy_alike
    says: No card copies more slowly than the others, in its memory or to the next card
    metric: bandwidth_gb_s
    where: {arm: [memory, peer]}
    <<: *odd_one_out
  - name: nvlink_rate
    says: Copies between cards reach NVLink's rate
    published: Azure's bound for its H100 machines
    metric: bandwidth_gb_s
    where: {arm: peer}
    above: 335 GB/s
    if_supported: true
    hardware: [H100 SXM, H200 SXM]
    cause: Some NVLinks are down, or the copy goes over PCIe.
    fix: Send 'nvidia-smi nvlink --status' and 'nvidia-smi topo -m' to the provider.
  - name: all_reduce_rate
    says: An all-reduce over all cards reaches its rate
    metric: busbw_gb_s
    where: {arm: all_reduce}
    relative_to: atlas
    above: 0.88
    if_supported: true
    hardware: gpu
    explained_by: [nvlink_rate, cards_copy_alike]
    cause: One link is slow, or NCCL has chosen a slower way.
    fix: Run it again with NCCL_DEBUG=INFO, and send 'nvidia-smi topo -m' to the provider.

figures:
  - {kind: bars, title: Products, y: tflops, color: arm, where: {arm: [burst, sustained]}}
  - {kind: bars, title: The host link, y: bandwidth_gb_s, where: {arm: host_link}}
  - {kind: timeline, title: The clock during the soak, where: {arm: soak}}
