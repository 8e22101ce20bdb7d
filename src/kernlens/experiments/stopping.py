"""When `ab` may stop before its last round."""

from dataclasses import replace

from kernlens.analysis.compare.build import CompareOptions, Comparison, compare
from kernlens.analysis.significance import EARLY_LOOK, Verdict
from kernlens.model.profile import Profile

_ACCOUNTED_FOR = 0.75


def early_result(
    baseline: Profile, candidate: Profile, options: CompareOptions
) -> Comparison | None:
    """Return the comparison if more launches would add nothing. Ask only after EARLY_ROUNDS.

    Each look is a chance for a false alarm, so it is judged more strictly than the last one, and
    its verdicts are the ones reported. It never stops for "the same": only all rounds can say so.
    """
    comparison = compare(baseline, candidate, replace(options, risk=EARLY_LOOK))
    if comparison.verdict not in (Verdict.WORSE, Verdict.BETTER):
        return None
    settled = comparison.with_verdict(Verdict.WORSE, Verdict.BETTER, Verdict.ADDED, Verdict.REMOVED)
    if sum(entry.difference for entry in settled) / comparison.difference < _ACCOUNTED_FOR:
        return None
    if options.fail_on is not None:
        # Passing early would pass kernels that later rounds might show to be worse.
        low = comparison.interval[0] if comparison.interval else 0
        return comparison if low > 1 + options.fail_on / 100 else None
    return comparison
