"""Whether a comparison has shown enough to say "Ship"."""

from typing import TYPE_CHECKING, NamedTuple

from recsmith.report.result import ModelResult

if TYPE_CHECKING:
    from recsmith.report.findings import Findings

MIN_TEST_USERS = 100


class Doubt(NamedTuple):
    """Why the evidence is insufficient, and what would help. Each is a sentence."""

    reason: str
    remedy: str


def doubts(found: "Findings") -> list[Doubt]:
    return [each for each in (_few_users(found), _popularity(found), _untuned(found)) if each]


def _few_users(found: "Findings") -> Doubt | None:
    if (users := found.test_users) >= MIN_TEST_USERS:
        return None
    if found.split.recipe.get("split") == "given":
        remedy = "A test set with more users would help."
    elif len(found.split.data.users) < MIN_TEST_USERS:
        remedy = "A log with more users would help."
    elif found.split.recipe.get("split") in ("last_basket", "leave_last"):  # it has no share
        remedy = "More users who come back would help."
    elif found.split.in_order:
        remedy = "More --folds, a larger --test-share or --split holdout would test more."
    else:
        remedy = "More --folds, or more users with several items, would help."
    tested = "1 user was" if users == 1 else f"{users} users were"
    return Doubt(f"Only {tested} tested, and a verdict needs {MIN_TEST_USERS}.", remedy)


def _popularity(found: "Findings") -> Doubt | None:
    best = found.tested[0]
    if any(each.status == "cut short" for each in found.results):
        remedy = "A larger --budget may find a model that does."
    elif found.test_users < MIN_TEST_USERS:
        remedy = "With more test users, a real lead would show."
    else:
        remedy = "Longer histories, or features of the items (--items), may change that."
    if best.is_popularity:
        if any(found.lead(each, best).outcome == "better" for each in found.tested[1:]):
            return Doubt(
                "Popularity was best on validation, but not on the test set.",
                "More data, or --split holdout, would give validation more users.",
            )
        return Doubt("No model was shown to beat popularity.", remedy)
    for floor in found.floors:
        if (lead := found.lead(best, floor)).outcome != "better":
            called = "popularity" if floor.model else "recent popularity"
            return Doubt(f"{best.name} does not measurably beat {called}: {lead}.", remedy)
    return None


def _untuned(found: "Findings") -> Doubt | None:
    if any(map(_is_tuned_baseline, found.tested)):
        return None
    stopped = any(each.status == "cut short" and each.is_simple for each in found.results)
    return Doubt(
        "No tuned baseline was tested.",
        "Raise --budget, so that a simple model can be tuned."
        if stopped
        else "Enter a simple model by name, so that it is tuned.",
    )


def _is_tuned_baseline(result: ModelResult) -> bool:
    finished = sum(trial.quality is not None for trial in result.trials)
    is_tuned = result.status == "tuned" or finished > 1
    return result.is_simple and not result.is_popularity and is_tuned
