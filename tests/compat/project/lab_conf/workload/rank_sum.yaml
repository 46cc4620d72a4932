# A sum over several ranks.
_target_: lab_workloads.RankSum
ranks: 2
share_gpu: false
_spec_: {ranks: {count: "${workload.ranks}"}}
