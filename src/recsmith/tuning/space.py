"""Which settings a search varies, and over what."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import optuna

from recsmith.data.split import Split
from recsmith.errors import SettingError, suggest
from recsmith.models.base import Model
from recsmith.models.portfolio import NO_PRIOR, Prior
from recsmith.models.settings import Choice, Range, Setting, listed, settings_of

#: By setting: a list of values, or a (low, high) tuple.
Ranges = Mapping[str, Sequence[Any]]

MIN_DAYS_FOR_TIME = 2


@dataclass(frozen=True)
class Space:
    """The settings of `start` that a search varies.

    Optuna searches those in `fitted`. Those in `after_fit` are applied after fitting, so a trial
    tries several of their values on a promising model without refitting it.
    """

    name: str
    start: Model
    fitted: dict[str, Range | Choice]
    after_fit: dict[str, Choice]
    grid: bool = False
    tuned: bool = True
    prior: Prior = field(default=NO_PRIOR, repr=False)  # a journal knows a space by its repr

    @staticmethod
    def of(
        model: Model,
        split: Split,
        repeats: bool,
        ranges: Ranges | None = None,
        grid: Ranges | None = None,
        name: str | None = None,
        tuned: bool = True,
        prior: Prior = NO_PRIOR,
    ) -> "Space":
        """The model's usual space, changed by `ranges` or replaced by `grid`.

        A setting stays fixed if the model was given it or is not `tuned`, unless `ranges` names it.
        """
        label = model.name if name is None else name
        declared, ranges, data = settings_of(type(model)), ranges or {}, split.train
        for name in {*ranges, *(grid or ())} - declared.keys():
            raise SettingError(f"{model.name} has no setting {name!r}; {suggest(name, declared)}")
        if grid:
            given = {n: _given(declared[n], v) for n, v in ranges.items()}
            given |= {n: _given(declared[n], listed(v)) for n, v in grid.items()}
            if not all(isinstance(each, Choice) for each in given.values()):
                raise SettingError(
                    "A grid takes lists of values; give no (low, high) range beside it."
                )
            return Space(label, model, given, {}, grid=True)
        timed = data.timeline is not None and data.timeline.days >= MIN_DAYS_FOR_TIME
        weighting = model.weighting
        useful = {
            None: True,
            "time": timed and not weighting.ratings,
            "order": split.in_order and (repeats or not (weighting.ratings or weighting.ordered)),
            "repeats": repeats,
        }
        fixed = model.without_effect(split) | model.fixed if tuned else set(declared)
        fitted: dict[str, Range | Choice] = {}
        after_fit = {}
        for name, each in declared.items():
            if name in ranges:
                fitted[name] = _given(each, ranges[name])
            elif each.search and useful[each.needs] and name not in fixed:
                if each.after_fit and isinstance(each.search, Choice):
                    after_fit[name] = each.search
                else:
                    fitted[name] = each.search
        return Space(label, model, fitted, after_fit, tuned=tuned or bool(ranges), prior=prior)

    @property
    def first_models(self) -> list[Model]:
        """The settings of the nearest log in the portfolio, then the defaults, then the rest."""

        def within(settings: dict[str, Any]) -> Model:
            listed = {
                n: v
                for n, v in settings.items()
                if n in self.after_fit and v in self.after_fit[n].values
            }
            return replace(
                self.start, **listed, **{n: v for n, v in settings.items() if n in self.fitted}
            )

        known = [within(settings) for settings in self.prior.settings]
        return [*known[:1], self.start, *known[1:]]

    @property
    def is_open(self) -> bool:
        """Whether a search is free to choose what it tries."""
        return bool(self.fitted) and not self.grid

    @property
    def size(self) -> float:
        """How many different fits there are."""
        return math.prod(
            len(s.values) if isinstance(s, Choice) else math.inf for s in self.fitted.values()
        )

    @property
    def positions(self) -> dict[str, range]:
        """Optuna's values for each list of choices. It sees positions, so that it can use order."""
        return {n: range(len(s.values)) for n, s in self.fitted.items() if isinstance(s, Choice)}

    def parameters(self, model: Model) -> dict[str, Any]:
        """Optuna's parameters for a model, or as near to it as the ranges allow."""
        found: dict[str, Any] = {}
        for name, search in self.fitted.items():
            value = getattr(model, name)
            if isinstance(search, Choice):
                found[name] = search.values.index(value) if value in search.values else 0
            else:
                found[name] = min(max(value or 0, search.low), search.high)
        return found

    def near(self, model: Model, random: np.random.Generator) -> dict[str, Any]:
        """Optuna's parameters for a model with about two settings moved a little."""
        found, declared = self.parameters(model), settings_of(type(model))
        for name in map(str, random.choice(list(self.fitted), 2)):
            search, move = self.fitted[name], random.choice([-1, 1]) * random.uniform(0.03, 0.15)
            if isinstance(search, Choice):
                at = found[name] + int(np.sign(move))
                found[name] = min(
                    abs(at), max(0, 2 * (len(search.values) - 1) - at), len(search.values) - 1
                )
                continue
            low, high, step = search.low, search.high, search.step
            value = (
                found[name] * (high / low) ** move
                if search.log
                else found[name] + (high - low) * move
            )
            value = min(max(low + step * round((value - low) / step) if step else value, low), high)
            found[name] = round(value) if declared[name].whole else float(value)
        return found

    def suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        """The settings that Optuna proposes, with floats rounded to three digits."""
        declared, values = settings_of(type(self.start)), {}
        for name, search in self.fitted.items():
            if isinstance(search, Choice):
                positions = self.positions[name]
                if isinstance(search.values[0], str):  # names have no order
                    at = trial.suggest_categorical(name, positions)
                else:
                    at = trial.suggest_int(name, 0, positions[-1])
                values[name] = search.values[at]
            elif declared[name].whole:
                values[name] = trial.suggest_int(
                    name, int(search.low), int(search.high), log=search.log
                )
            else:
                value = trial.suggest_float(
                    name, search.low, search.high, log=search.log, step=search.step
                )
                values[name] = min(max(float(f"{value:.3g}"), search.low), search.high)
        return values


def _given(setting: Setting, values: Any) -> Range | Choice:
    if isinstance(values, tuple) and len(values) == 2 and not isinstance(values[0], str):
        low, high = sorted(map(setting.checked, values))
        return Range(low, high, log=low > 0 and high >= 10 * low)
    if not isinstance(values, list | tuple) or not values:
        raise SettingError(
            f"The range of {setting.name} must be a list of values or a (low, high) tuple."
        )
    return Choice(tuple(dict.fromkeys(map(setting.checked, values))))
