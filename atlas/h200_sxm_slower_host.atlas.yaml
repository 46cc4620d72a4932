card: NVIDIA H200
sms: 132
power_limit_w: 700.0
measured: '2026-12-31'
source: gpuexp check, in a host where a plain torch copy was no faster
software: {driver: 580.178.04, gpuexp: 0.1.0, torch: 2.11.0+cu130, cuda: '13.0'}
rates:
  - metric: bandwidth_gb_s
    value: 48.37
    settings: {workload: copy, workload.direction: h2d, workload.pinned: true, shape.bytes: 1073741824}
  - metric: bandwidth_gb_s
    value: 49.66
    settings: {workload: copy, workload.direction: d2h, workload.pinned: true, shape.bytes: 1073741824}
