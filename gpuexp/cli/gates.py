"""The exit codes under --fail-on-claim and --fail-on-slower.

A gate passes only what it has shown to be fine. What this run could never have compared, such as
a new point or a claim about another card, is noted and fails only under --strict.
"""

from collections.abc import Sequence

from gpuexp.analysis.comparing.baseline import Speedups
from gpuexp.analysis.comparing.comparisons import Comparison
from gpuexp.analysis.comparing.pairs import verdict_words
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.streams import EXIT_FAILED, EXIT_USAGE, fail, print_error
from gpuexp.support.units import counted


def claims_gate(sweep: LoadedSweep, strict: bool) -> int:
    judgements = sweep.judgements
    if failing := [j.claim.name for j in judgements if j.verdict == "fails"]:
        return fail(f"Of {counted(len(judgements), 'claim')}, these fail: {', '.join(failing)}.")
    if problem := _why_incomplete([sweep]):
        return fail(problem)
    unconfirmed = [j for j in judgements if j.verdict != "holds"]
    undecided = [f"{j.claim.name}. {j.reason}" for j in unconfirmed if not j.is_out_of_scope]
    out_of_scope = [f"{j.claim.name}. {j.reason}" for j in unconfirmed]
    return code_for_rest("claim", undecided, out_of_scope, strict)


def slowdown_gate(
    result: Comparison | Speedups, sweeps: Sequence[LoadedSweep], strict: bool
) -> int:
    """`sweeps` are A and B, or the one that holds both sides. No verdict at all is an error."""
    pairs, metric = result.pairs, result.metric.name
    if worse := [p.point for p in pairs if p.verdict in ("slower", "worse") or p.broke]:
        got = f"got {verdict_words(metric)['worse']} or broke"
        return fail(f"{len(worse)} of {len(pairs)} {got}, the first being {worse[0]}.")
    if problem := _why_incomplete(sweeps) or _why_broken(sweeps[0], sweeps[-1], metric):
        return fail(problem)
    valued = [pair for pair in pairs if None not in (pair.value_a, pair.value_b)]
    if not valued:
        problem = f"--fail-on-slower: no pair of points has {metric} on both sides."
        return code_for_no_verdict(problem, strict)
    if any(pair.lacks_repeats for pair in pairs):
        return code_for_no_verdict("--fail-on-slower needs verdicts. Use repeats=auto.", strict)
    undecided = [f"{pair.point}. {pair.reason}" for pair in valued if pair.may_be_slower]
    incomparable = [f"{pair.point}. {pair.reason}" for pair in pairs if pair.may_be_slower]
    incomparable += [f"{point.label}. It has no partner." for point in result.unmatched]
    return code_for_rest("point", undecided, incomparable, strict)


def _why_incomplete(sweeps: Sequence[LoadedSweep]) -> str | None:
    gaps = ((sweep.path.name, sweep.why_incomplete) for sweep in sweeps)
    return next((f"{name} cannot pass the gate. {why}" for name, why in gaps if why), None)


def _why_broken(a: LoadedSweep, b: LoadedSweep, metric: str) -> str | None:
    """A point of B that is broken fails the gate, even if A has nothing to compare it with."""
    for point in b.contenders:
        if point.failures:
            return f"A process of {point.label} ended {point.failures[0]}."
        if problem := point.why_invalid(metric):
            return problem
    had_gpu, has_gpu = (any(point.is_on_gpu for point in sweep.pooled) for sweep in (a, b))
    if had_gpu and not has_gpu and any(p.planned["placement"]["device"] != "cpu" for p in b.pooled):
        return "A ran on a GPU, and B found none. 'gpuexp doctor' on B's machine says why."
    return None


def code_for_no_verdict(problem: str, strict: bool) -> int:
    return fail(problem, EXIT_FAILED if strict else EXIT_USAGE)


def code_for_rest(
    noun: str, undecided: Sequence[str], incomparable: Sequence[str] = (), strict: bool = False
) -> int:
    """Once nothing has failed: for what stayed undecided, and what could never be compared."""
    if undecided:
        count = counted(len(undecided), noun)
        return fail(f"{count} could not be shown to be fine, the first being {undecided[0]}")
    if incomparable:
        count = counted(len(incomparable), noun)
        text = f"{count} could not be judged, the first being {incomparable[0]}"
        if strict:
            return fail(f"--strict: {text}")
        print_error(f"{text} That passes, unless you add --strict.")
    return 0
