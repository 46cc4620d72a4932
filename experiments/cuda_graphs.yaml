question: How much of a short kernel's launch cost does a CUDA graph remove?
source: >-
  NVIDIA's blog, "Getting Started with CUDA Graphs". Only the order of its results is claimed here,
  and none of its figures.
answer:
  - A sync after each kernel takes {graph_gains} as long as a graph.
  - In a graph, a kernel takes {graph_nears_the_kernel} its own time.

sweep:
  workload: {name: custom, factory: gpuexp.study_steps.launches.make}
  workload.args: {kernels: 20, elements: 500000}
  policy: {name: fixed, warmup: 50, iterations: 1000, sync: each}
  timer: wall
  repeats: 3
quick:
  repeats: 1
quick_cpu:
  workload.args: {launch: sync_once, elements: 1000}
  policy.iterations: 50
  timer: wall

arms:
  sync_each: {about: The host waits for each of 20 kernels., workload.args.launch: sync_each}
  sync_once: {about: It launches all 20 and then waits., workload.args.launch: sync_once}
  graph: {about: It launches them as one graph and then waits., workload.args.launch: graph}
  kernel_alone:
    about: One kernel's own time on the GPU.
    workload.args: {launch: sync_once, kernels: 1}
    timer: cupti

derived:
  - {name: kernel_time_s, title: Time per kernel, unit: s, multiply: time_s, divide: workload.args.kernels}

# All of these should carry over.
claims:
  - name: in_order
    says: The time per kernel falls from a sync after each, to one sync, to a graph, to the kernel's own
    kind: order
    metric: kernel_time_s
    through: [sync_each, sync_once, graph, kernel_alone]
    direction: falls
    hardware: gpu
  - &ratio
    name: graph_gains
    says: A graph takes under half the time of a sync after each kernel
    kind: ratio
    metric: kernel_time_s
    of: {arm: sync_each}
    to: {arm: graph}
    above: 2
    hardware: gpu
  - <<: *ratio
    name: graph_nears_the_kernel
    says: In a graph, a kernel takes under twice its own time
    of: {arm: graph}
    to: {arm: kernel_alone}
    above: null
    below: 2

tables:
  - {title: Time per kernel, rows: arm, values: kernel_time_s}

figures:
  - {kind: bars, title: "Time per kernel, by how it is launched", y: kernel_time_s}

labels:
  arm: Launch
  sync_each: a wait after each kernel
  sync_once: one wait after all
  graph: one graph
  kernel_alone: the kernel's own time
