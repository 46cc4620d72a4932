# Clocks, temperature, the power limit, and the share of time throttled by each cause.
defaults:
  - /gpuexp_schema/component@clocks
  - _self_

clocks:
  _base_: monitor/clocks
