# Energy, utilization, clocks, memory and neighbours, as far as the machine and the policy allow.
defaults:
  - energy
  - utilization
  - clocks
  - memory
  - neighbours
  - _self_

# Under a policy without continuous load, leave off the monitors that need it.
follow_policy: true
