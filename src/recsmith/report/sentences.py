"""The verdict in words. Only models that were tested are named."""

import math
from typing import TYPE_CHECKING

from recsmith.evaluation.metrics import written
from recsmith.report import other_lists
from recsmith.report.result import ModelResult
from recsmith.runtime.terminal import duration

if TYPE_CHECKING:
    from recsmith.report.findings import Findings

MANY_REPEATS = 0.1
VERBS = {"better": "beats", "worse": "loses on the test set to", "tie": "ties with"}


def cautions(found: "Findings") -> list[str]:
    """What has to be read before any figure."""
    said = [f"{each.reason} {each.remedy}" for each in found.doubts]
    if said:
        said[0] = f"The evidence is insufficient. {said[0]}"
    if not found.repeats and found.repeat_share >= MANY_REPEATS:
        said.append(
            f"{found.repeat_share:.0%} of the test events are of items that their user had "
            "already; use --repeats to count them."
        )
    return said


def conclusions(found: "Findings") -> list[str]:
    winner = found.results[0]
    if not winner.tests:
        said = [f"{winner.name} was best on validation, but could not be tested."]
    else:
        said = [_choice(found), *_margins(found), _cost(winner), *_cheaper(found), *_upset(found)]
    return [
        *said,
        *_networks(found),
        *other_lists.sentences(found),
        *_sample(found),
        *_time(found),
        *_stand_in(found),
    ]


def _title(result: ModelResult) -> str:
    assert result.model is not None
    return result.model.title if result.name == result.model.name else result.name


def _figure(found: "Findings", result: ModelResult) -> str:
    return f"{found.objective.upper()} {written(result.metrics[found.objective])}"


def _choice(found: "Findings") -> str:
    winner, folds = found.results[0], found.folds
    test = winner.tests[0]
    who = f"{test.users:,} test user{'s' * (test.users != 1)}"
    who = f"{test.cases:,} cases of {who}" if test.cases > test.users else who
    if folds.count > 1:
        who += f" in {folds.count} folds"
    if folds.is_sampled:
        who += f", a fixed sample of the {folds.all_cases:,} cases"
    figure = f"{_figure(found, winner)} for {who}"
    if found.doubts:
        return f"The best on validation was {_title(winner)}, with {figure}."
    opening = f"Ship {_title(winner)}" if winner.savable else f"{winner.name} wins"
    return f"{opening}: best on validation, with {figure}."


def _margins(found: "Findings") -> list[str]:
    """Against the best simple model and popularity. A network's lead has a sentence of its own."""
    winner, baseline, floor = found.results[0], found.baseline, found.floors[0]
    rivals = []
    if baseline and not (baseline is winner or baseline.is_popularity or winner.is_network):
        rivals.append((baseline, f"the best simple model ({baseline.name})"))
    if not winner.is_popularity:
        rivals.append((floor, "popularity" if floor.model else "recent popularity"))
    return [f"It {_margin(found, winner, other, called)}" for other, called in rivals]


def _margin(found: "Findings", ours: ModelResult, theirs: ModelResult, called: str) -> str:
    lead, level = found.lead(ours, theirs), theirs.metrics[found.objective]
    gain = abs(lead.mean) / level if level and lead.outcome != "tie" else 0
    share = f" by {gain:,.{1 if gain < 1 else 0}%}" if gain else ""
    behind = theirs if lead.mean > 0 else ours
    is_open = behind.status == "cut short"
    verb = "for now trails" if is_open and lead.outcome == "worse" else VERBS[lead.outcome]
    caveat = f" With more time, {behind.name} may do better." if is_open else ""
    return f"{verb} {called}{share}: {lead}.{caveat}"


def _upset(found: "Findings") -> list[str]:
    """Names the model that the test favours most, if it measurably beats the winner there."""
    winner = found.results[0]
    best = max(found.tested, key=lambda each: each.metrics[found.objective])
    if best is winner or (lead := found.lead(best, winner)).outcome != "better":
        return []
    return [
        f"On the test set, {best.name} beats {winner.name}: {lead}. The test makes no choice, "
        "so compare again on later events before changing to it."
    ]


def _cost(result: ModelResult) -> str:
    fit, latency = duration(result.fit_seconds), duration(result.latency)
    return f"It fits in {fit} and ranks for one user in {latency}."


def _cheaper(found: "Findings") -> list[str]:
    def cost(result: ModelResult) -> float:
        return math.inf if result.fit_seconds is None else result.fit_seconds

    winner = found.results[0]
    cheaper = sorted((each for each in found.tested if cost(each) < cost(winner)), key=cost)
    for result in cheaper:
        if found.lead(result, winner).outcome != "worse":
            return [
                f"The cheapest model that is not measurably worse is {result.name}, "
                f"which fits in {duration(result.fit_seconds)}."
            ]
    if any(each.status == "cut short" for each in cheaper):
        return ["The tested models that are cheaper to fit are behind so far; some were cut short."]
    return ["Every tested model that is cheaper to fit is measurably worse."] if cheaper else []


def _networks(found: "Findings") -> list[str]:
    """Did a network beat the best simple model, by how much, and at what cost?"""
    network, baseline = found.network, found.baseline
    if network is None:
        return [_open_question(found)]
    if baseline is None:
        return [f"No simple model was tested, so whether {network.name} beats one is open."]
    margin = _margin(found, network, baseline, f"the best simple model ({baseline.name})")
    said = [
        f"The best network ({network.name}) {margin} It fits in {duration(network.fit_seconds)} "
        f"against {duration(baseline.fit_seconds)}, and ranks for one user in "
        f"{duration(network.latency)} against {duration(baseline.latency)}."
    ]
    members = found.results[0].members
    if held := [each.name for each in found.tested if each.is_network and each.model in members]:
        said.append(f"The winner has a network among its members: {', '.join(held)}.")
    return said


def _open_question(found: "Findings") -> str:
    networks = [each for each in found.results if each.is_network]
    question = "so whether one would beat the simple models is open."
    if not networks:
        return f"No network was entered, {question}"
    if needs := [each.seconds_needed for each in networks if each.seconds_needed]:
        seconds = min(needs)
        budget = f"{math.ceil(seconds)}s" if seconds < 100 else f"{math.ceil(seconds / 60)}m"
        return f"No network finished in time, {question} One would need about --budget {budget}."
    if any(each.status == "cut short" for each in networks):
        return f"No network finished in time, {question} One would need a larger --budget."
    return f"No network could be tested, {question}"


def _sample(found: "Findings") -> list[str]:
    if found.tuned_on == 1:
        return []
    return [
        f"To keep the budget, the choice was made on {100 * found.tuned_on:.2g}% of the users. "
        "The test and the last fit have them all."
    ]


def _time(found: "Findings") -> list[str]:
    if found.overrun:
        return [
            f"The tests that a verdict needs and the last fit take the run about "
            f"{duration(found.overrun)} past its budget of {duration(found.budget)}."
        ]
    if found.stopped_early and found.max_trials:
        return ["It stopped early, at the limit on trials; more --trials may change the verdict."]
    if found.stopped_early:
        return ["It stopped early, since more time would not change the verdict."]
    return []


def _stand_in(found: "Findings") -> list[str]:
    winner, shipped = found.results[0], found.shipped
    if shipped is winner:
        return []
    instead = "no model that can was tested"
    if shipped is not None:
        figure = _figure(found, shipped)
        instead = f"the best model that can is shipped: {_title(shipped)}, with {figure}"
    return [f"{winner.name} cannot be {'saved' if winner.tests else 'shipped'}, and {instead}."]
