# Your kernel against a reference: is it right, and how much faster is it?
defaults:
  - /gpuexp_schema/kernel@_here_
  - _self_

_target_: gpuexp.workloads.kernel.Kernel
problem: null
candidate: null
sizes: {}
args: {}
backward: false
tolerance: null
domain: any
seeds: 2
flops: null
bytes: null
