# The most accurate timer that suits the policy, the step and the device.
defaults:
  - /gpuexp_schema/component@_here_
  - _self_

_base_: timer/auto
