# Watts and joules from the energy counter, over a settled window.
defaults:
  - /gpuexp_schema/energy@energy
  - _self_

energy:
  _base_: monitor/energy
  period_s: 0.02
  settle_s: 1.0
  min_window_s: 1.0
  lead_in_s: 0.25
