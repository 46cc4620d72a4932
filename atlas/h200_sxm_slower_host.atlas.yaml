card: NVIDIA H200
sms: 132
power_limit_w: 700.0
measured: '2026-12-31'
source: gpuexp check, in the slowest of several hosts. A plain torch copy was as slow there
software: {driver: 580.178.04, gpuexp: 0.1.0, torch: 2.11.0+cu130, cuda: '13.0'}
rates:
  - metric: bandwidth_gb_s
    value: 43.75
    settings: {workload: copy, workload.direction: h2d, workload.pinned: true, shape.bytes: 1073741824}
  - metric: bandwidth_gb_s
    value: 45.85
    settings: {workload: copy, workload.direction: d2h, workload.pinned: true, shape.bytes: 1073741824}
