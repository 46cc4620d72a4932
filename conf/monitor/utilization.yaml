# nvidia-smi's utilization, beside the activity of SMs, tensor cores and memory.
defaults:
  - /gpuexp_schema/component@utilization
  - _self_

utilization:
  _base_: monitor/utilization
