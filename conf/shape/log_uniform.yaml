# Shapes whose m, k and n are drawn uniformly in their logarithm, from a seed.
defaults:
  - uniform
  - _self_

distribution: log_uniform
