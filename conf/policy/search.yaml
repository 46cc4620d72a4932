# Briefer bursts, to rank many shapes. Confirm the best with policy=burst.
defaults:
  - burst
  - _self_

load_s: 0.004
idle_s: 0.01
time_limit_s: 0.2
