question: Why is a tiny copy to the GPU sometimes ten times slower?
source: >-
  NVIDIA's forum, "The time spent on cudaMemcpy when copying data from CPU to GPU occasionally
  fluctuates significantly". Every 500 µs a service copies 709 floats in, runs a kernel and copies
  the result out. Some calls take over ten times the usual, and binding with numactl does not help.
answer:
  - >-
    Not because of the copy. Undisturbed, the 99th percentile of the paced round trip is
    {quiet_tail_is_short} its median.
  - >-
    A busy process on the same core makes the slowest step {busy_core_spikes} as late as the median,
    and involuntary context switches explain {busy_core_is_named} of the spikes.
  - >-
    Another process on the GPU makes the 99th percentile {gpu_process_spikes} the median, and is
    named for {gpu_process_is_named} of the spikes.
  - As a graph, the round trip takes {graph_is_faster} as long as eager calls.

sweep:
  workload: round_trip
  policy: {name: paced, period_us: 500, iterations: 4000}
  repeats: 3
quick:
  policy.iterations: 1000
  repeats: 1
quick_cpu:
  policy.iterations: 300

arms:
  reduced:
    about: >-
      The post's test. Fresh data, a blocking copy and a multiplication between two events, 10,000
      times back to back, unbound and on each node.
    workload: {blocking: true, copy_out: false, refill_input: true}
    policy: {period_us: null, iterations: 10000}
    timer: {name: event, blocking_kernel: false}
    placement.numa: [null, local, remote]
    quick: {placement.numa: [null], policy.iterations: 10000}
    quick_cpu: {timer: wall}
  paced:
    about: The service itself, with blocking copies, asynchronous ones, and as a graph.
    cases:
      - {workload.blocking: true}
      - {workload.blocking: false}
      - {workload.graph: true}
  remedies:
    about: The asynchronous round trip, with one thing changed.
    cases:
      - {placement.numa: local}
      - {placement.l3: 0}
      - {placement.cpus: last}
      - {policy.disable_gc: true}
      - {policy.wait: sleep}
    quick:
      cases: [{placement.cpus: last}, {policy.wait: sleep}]
  suspects:
    about: The asynchronous round trip on one CPU, beside each suspect.
    placement.cpus: last
    disturbance: [busy_core, memory, nvml_poller, gpu_process]
  native:
    about: The service as a CUDA C++ program, as in the post, which times its own 4,000 calls.
    workload:
      name: program
      # Without a GPU or nvcc, the exit code 77 marks the point as unsupported.
      setup: [sh, -c, 'nvidia-smi -L && nvcc -V || exit 77; nvcc -O2 -arch=native "$@"', sh,
              "{gpuexp}/study_steps/round_trip.cu", -o, "{scratch}/round_trip"]
      command: ["{scratch}/round_trip", 4000, 500]
      metrics:
        trip_median_s: "median ([0-9.]+)"
        trip_p99_s: "p99 ([0-9.]+)"
        trip_max_s: "max ([0-9.]+)"
    monitor: none
    policy: {name: fixed, warmup: 0, iterations: 1}
    quick: {policy.iterations: 1}
    quick_cpu:
      policy.iterations: 1
      workload.setup: [sh, -c, 'c++ --version || exit 77; c++ -O2 -x c++ "$@"', sh,
                       "{gpuexp}/study_steps/round_trip.cu", -o, "{scratch}/round_trip"]

claims:
  - name: post_sees_tenfold
    says: In the post's test, some call takes over ten times the median
    published: Over ten times
    kind: ratio
    metric: time_max_s
    to_metric: time_s
    where: {arm: reduced, placement.numa: null}
    above: 10
    hardware: gpu
  - name: quiet_tail_is_short
    says: Undisturbed, 99% of the paced round trips take under twice the median
    kind: ratio
    metric: time_p99_s
    to_metric: time_s
    where: {arm: paced, workload.blocking: false, workload.graph: false}
    below: 2
    hardware: gpu
  - name: native_tail_is_short
    says: In CUDA C++ too, 99% of the undisturbed round trips take under twice the median
    kind: ratio
    metric: trip_p99_s
    to_metric: trip_median_s
    where: {arm: native}
    below: 2
    hardware: gpu
  - name: graph_is_faster
    says: A graph shortens the round trip by a fifth or more
    kind: ratio
    metric: time_s
    where: {arm: paced, workload.blocking: false}
    of: {workload.graph: true}
    to: {workload.graph: false}
    below: 0.8
    hardware: gpu
  - name: busy_core_spikes
    says: A busy process on the same core makes steps over ten times late
    kind: ratio
    metric: scheduled_max_s
    to_metric: time_s
    where: {arm: suspects, disturbance: busy_core}
    above: 10
  - name: busy_core_is_named
    says: A busy core's spikes are put down to involuntary context switches
    metric: spikes_preempted_share
    where: {arm: suspects, disturbance: busy_core}
    above: 0.5
  - name: gpu_process_spikes
    says: Another process on the GPU makes over 1% of the steps ten times slower
    kind: ratio
    metric: time_p99_s
    to_metric: time_s
    where: {arm: suspects, disturbance: gpu_process}
    above: 10
    hardware: gpu
  - name: gpu_process_is_named
    says: Spikes beside another process on the GPU are put down to that process
    metric: spikes_gpu_process_share
    where: {arm: suspects, disturbance: gpu_process}
    above: 0.5
    hardware: gpu
  - name: no_false_gpu_process
    says: Where no other process uses the GPU, none is seen
    metric: gpu_taken_share
    where: {workload: round_trip, disturbance: [none, busy_core, memory, nvml_poller]}
    reduce: max
    min_points: 5
    below: 0
    hardware: gpu
  - name: poller_lengthens_tail
    says: An NVML poller in another process doubles the slowest step
    kind: ratio
    metric: time_max_s
    where: {placement.cpus: last}
    of: {arm: suspects, disturbance: nvml_poller}
    to: {arm: remedies, disturbance: none}
    above: 2
    hardware: gpu
    # The slowest step differs widely between processes, so one of each cannot decide it.
    full_only: true

figures:
  - kind: latency
    title: The post's test, call by call
    where: {arm: reduced}
  - kind: latency
    title: The paced round trip beside each suspect
    where: {arm: suspects}
  - kind: tail
    title: The tail beside each suspect
    where: {placement.cpus: last}
  - kind: bars
    title: The median and the 99th percentile, by way of calling and by remedy
    y: [time_s, time_p99_s]
    where: {arm: [paced, remedies]}

labels:
  paced: service
  native: service in CUDA C++
  remedies: service, asynchronous
  suspects: ""
  workload.blocking=true: blocking copies
  workload.blocking=false: asynchronous copies
  workload.graph=true: as a graph
  placement.numa=null: unbound
  placement.numa=local: on the GPU's node
  placement.numa=remote: on the farthest node
  placement.l3=0: within one L3
  placement.cpus=last: on one CPU
  policy.disable_gc=true: no garbage collection
  policy.wait=sleep: sleeping between steps
  disturbance=busy_core: a busy core
  disturbance=memory: memory traffic
  disturbance=nvml_poller: an NVML poller
  disturbance=gpu_process: another process on the GPU
