# The card's condition: ECC errors, remapped rows, its link, its default power limit and MIG.
defaults:
  - /gpuexp_schema/component@health
  - _self_

health:
  _base_: monitor/health
