"""A comparison in plain words."""

from recsmith.experiment.entry import Entry
from recsmith.models.blend import Blend
from recsmith.models.popular import Popular
from recsmith.runtime.text import duration

VERBS = {"better": "beats", "worse": "loses on the test set to", "tie": "ties with"}


def sentences(tested: list[Entry], winner: Entry, baseline: Entry | None, metric: str) -> list[str]:
    if not winner.tests or winner.model is None:
        return [f"{winner.name} was best on validation, but could not be tested."]
    is_blend = isinstance(winner.model, Blend)
    title = f"the blend of {winner.model.describe_settings()}" if is_blend else winner.name
    return [
        f"Ship {title}: best on validation, with {metric.upper()} {winner.metrics[metric]:.4f} "
        f"for {winner.tests[0].users:,} test users.",
        *(
            _margin(winner, other, called, metric, len(tested) - 1)
            for other, called in _rivals(tested, winner, baseline)
        ),
        f"It fits in {duration(winner.fit_seconds)} and ranks for one user in "
        f"{duration(winner.latency)}.",
        *_cheaper(tested, winner, metric),
    ]


def _rivals(tested: list[Entry], winner: Entry, baseline: Entry | None) -> list[tuple[Entry, str]]:
    popular = [entry for entry in tested if entry.name == Popular.name and entry is not winner]
    rivals = []
    if baseline is winner:
        others = [entry for entry in tested if not (entry.model and entry.model.simple)]
        rivals = [(entry, f"the best of the other kinds ({entry.name})") for entry in others[:1]]
    elif baseline is not None and baseline.name != Popular.name:
        rivals = [(baseline, f"the best simple model ({baseline.name})")]
    return [*rivals, *((entry, "popularity") for entry in popular)]


def _margin(winner: Entry, other: Entry, called: str, metric: str, comparisons: int) -> str:
    lead, theirs = winner.lead_over(other, metric, comparisons), other.metrics[metric]
    share = f" by {abs(lead.mean) / theirs:.1%}" if theirs and lead.outcome != "tie" else ""
    unfinished = lead.outcome == "better" and other.status == "cut short"
    caveat = f" With more time, {other.name} may do better." if unfinished else ""
    return f"It {VERBS[lead.outcome]} {called}{share}: {lead}.{caveat}"


def _cheaper(tested: list[Entry], winner: Entry, metric: str) -> list[str]:
    def cost(entry: Entry) -> float:
        return entry.fit_seconds or 0.0

    cheaper = sorted((entry for entry in tested if cost(entry) < cost(winner)), key=cost)
    for entry in cheaper:
        if entry.lead_over(winner, metric, len(tested) - 1).outcome != "worse":
            return [
                f"The cheapest model that is not measurably worse is {entry.name}, "
                f"which fits in {duration(entry.fit_seconds)}."
            ]
    return ["Every model that is cheaper to fit is measurably worse."] if cheaper else []
