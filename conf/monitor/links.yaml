# The traffic on PCIe and NVLink, from the card's counters.
defaults:
  - /gpuexp_schema/component@links
  - _self_

links:
  _base_: monitor/links
