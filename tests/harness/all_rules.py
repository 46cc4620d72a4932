from gpuexp.findings.rules import RULES
from gpuexp.workloads.lookup import built_in_workloads

OF_WORKLOADS = (rule for kind in built_in_workloads().values() for rule in kind.findings)
ALL_RULES = list(dict.fromkeys([*RULES, *OF_WORKLOADS]))
