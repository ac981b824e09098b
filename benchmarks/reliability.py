"""The hard cases on the peers and on every model of ours, as a Markdown table.

    python benchmarks/reliability.py [PEER OR MODEL...]

Errors go to stderr in full. It fails if any model of ours is neither right nor clearly refused.
"""

import json
import subprocess
import sys
from collections import Counter

from peers import HERE, REQUIREMENTS, WORK, python_of

import recsmith as rs

GOOD = ("right", "refused")


def outcomes(name):
    out = WORK / "outcomes.json"
    command = [python_of(name), HERE / "hard_cases" / "worker.py", name, out]
    subprocess.run(command, cwd=WORK, check=True, capture_output=True)
    found = json.loads(out.read_text())
    for title, (result, error) in found.items():
        if error or result not in (*GOOD, "n/a"):
            print(f"{name}; {title}; {result}; {error[:200]}", file=sys.stderr)
    return {title: result for title, (result, _) in found.items()}


def summary(results):
    """Of one case, over our models to which it applies."""
    counts = Counter(result for result in results if result != "n/a")
    return ", ".join(f"{result} ({count})" for result, count in counts.most_common())


def main():
    found = {name: outcomes(name) for name in sys.argv[1:] or [*rs.MODELS, *REQUIREMENTS]}
    ours = [found.pop(name) for name in rs.MODELS if name in found]
    titles = list(next(iter([*ours, *found.values()])))
    passed = sum(all(each[title] in (*GOOD, "n/a") for each in ours) for title in titles)
    rows = [["Case", "recsmith (models)", *found], ["---"] * (2 + len(found))]
    for title in titles:
        rows.append(
            [title, summary(each[title] for each in ours), *(p[title] for p in found.values())]
        )
    totals = (
        f"{sum(r in GOOD for r in peer.values())} of {sum(r != 'n/a' for r in peer.values())}"
        for peer in found.values()
    )
    rows.append(["Right or refused", f"{passed} of {len(titles)}" if ours else "", *totals])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    sys.exit(passed < len(titles))


if __name__ == "__main__":
    main()
