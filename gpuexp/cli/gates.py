"""The exit codes under --fail-on-claim and --fail-on-slower."""

from collections.abc import Sequence

from gpuexp.analysis.comparing.compare import Comparison
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.main import EXIT_FAILED, print_error
from gpuexp.errors import ConfigError
from gpuexp.support.units import counted


def claims_gate(sweep: LoadedSweep, strict: bool) -> int:
    if failing := [j.claim.name for j in sweep.judgements if j.verdict == "fails"]:
        print_error(
            f"Of {counted(len(sweep.judgements), 'claim')}, these fail: {', '.join(failing)}."
        )
        return EXIT_FAILED
    if _lacks_records([sweep]):
        return EXIT_FAILED
    unjudged = [f"{j.claim.name}. {j.reason}" for j in sweep.judgements if j.verdict != "holds"]
    return code_for_unjudged(unjudged, "claim", strict)


def slowdown_gate(comparison: Comparison, sweeps: Sequence[LoadedSweep], strict: bool) -> int:
    """Without any verdict it is an error, and no pass."""
    pairs, matching = comparison.pairs, comparison.matching
    if worse := [pair.point for pair in pairs if pair.verdict == "slower" or pair.broke]:
        print_error(
            f"{len(worse)} of {len(pairs)} got slower or broke, the first being {worse[0]}."
        )
        return EXIT_FAILED
    if _lacks_records(sweeps):
        return EXIT_FAILED
    if not any(pair.ratio for pair in pairs):
        return code_for_no_verdict("--fail-on-slower: no pair of points has two times.", strict)
    if any(pair.lacks_repeats for pair in pairs):
        problem = "--fail-on-slower needs verdicts. Run with repeats=3 or more."
        return code_for_no_verdict(problem, strict)
    unjudged = [f"{pair.point}. {pair.reason}" for pair in pairs if pair.may_be_slower]
    unmatched = (*matching.only_in_a, *matching.only_in_b)
    unjudged += [f"{one.point}. It has no partner." for one in unmatched]
    return code_for_unjudged(unjudged, "point", strict)


def code_for_no_verdict(problem: str, strict: bool) -> int:
    if not strict:
        raise ConfigError(problem)
    print_error(problem)
    return EXIT_FAILED


def _lacks_records(sweeps: Sequence[LoadedSweep]) -> bool:
    count = len({path for sweep in sweeps for path in sweep.damaged})
    if count:
        print_error(f"The gate does not pass with {counted(count, 'damaged record')}.")
    return bool(count)


def code_for_unjudged(unjudged: Sequence[str], noun: str, strict: bool) -> int:
    if not unjudged:
        return 0
    text = f"{counted(len(unjudged), noun)} could not be judged, the first being {unjudged[0]}"
    print_error(f"--strict: {text}" if strict else f"{text} That passes, unless you add --strict.")
    return EXIT_FAILED if strict else 0
