"""Usage: advice_targets.py VERIFY AGAINST

Holds the answers of `copyplan verify --json` and `copyplan verify --against FILE --json` to the targets of
docs/performance.md. Fails if one is missed.
"""

import json
import statistics
import sys
from pathlib import Path

LEAST_AGREEMENT = 0.98
LEAST_HELD = 0.85
# The measure, its statistic, and the most for contiguous copies and for all requests.
LIMITS = [("regret", "mean", 0.02, 0.02), ("regret", "p95", 0.10, 0.20), ("error", "median", 0.05, 0.08)]


def print_row(name, value, target="", met=True):
    print(f"| {name} | {value:.1%} | {target}{'' if met else ', missed'} |")
    return met


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    verified, agreement = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
    print(f"| {verified['device']['label']}, {len(verified['cases'])} cases | Measured | Target |")
    print("|---|---|---|")
    met = True
    for column, (kind, scores) in enumerate([("contiguous", verified["contiguous"]), ("all", verified)]):
        for measure, statistic, *limits in LIMITS:
            value, limit = scores[measure][statistic], limits[column]
            met &= print_row(f"{kind}: {statistic} {measure}", value, f"{limit:.0%}", value <= limit)
        held = scores["interval_held"]
        met &= print_row(f"{kind}: the interval held", held, f"{LEAST_HELD:.0%}", held >= LEAST_HELD)
    # Any interval holds if it is wide enough.
    stated = [case["trials"][0]["predicted"] for case in verified["cases"]]
    widths = [(each["high_seconds"] - each["low_seconds"]) / (2 * each["seconds"]) for each in stated]
    print_row("all: median half-width of the interval", statistics.median(widths))
    for rule in verified["contiguous"]["rules"]:
        print_row(f"contiguous: mean regret of {rule['description']}", rule["regret"]["mean"])
    share = agreement["share"]
    met &= print_row("two probes agree", share, f"{LEAST_AGREEMENT:.0%}", share >= LEAST_AGREEMENT)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
