# Single calls, with a log of each.
_target_: lab_timing.Logged
steps: 6
spike_factor: 3.0
_base_: policy/paced
