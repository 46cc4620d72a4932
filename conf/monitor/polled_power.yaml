# Watts as scripts poll them, to show what that gets wrong.
defaults:
  - /gpuexp_schema/polled_power@polled_power
  - _self_

polled_power:
  _base_: monitor/polled_power
  sensor: usage
  period_s: 0.1
  lead_in_s: 0.0
  statistic: mean
