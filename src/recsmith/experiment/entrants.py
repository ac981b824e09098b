"""Which models take part in a comparison."""

from collections.abc import Iterable

from recsmith.data.interactions import Interactions
from recsmith.errors import MissingExtraError, SettingError
from recsmith.experiment.entry import Entry
from recsmith.models.base import Model
from recsmith.models.blend import Blend
from recsmith.models.buy_again import BuyAgain
from recsmith.models.ease import EASE
from recsmith.models.item_knn import ItemKNN
from recsmith.models.popular import Popular
from recsmith.models.registry import MODELS, ModelLike, as_model

BASELINES = (Popular, BuyAgain, ItemKNN, EASE)


def entrants(
    wanted: Iterable[ModelLike] | str | None, data: Interactions, repeats: bool
) -> tuple[list[Model], bool, list[Entry]]:
    """The models to tune, whether to blend them, and the rows of those that cannot run.

    Any model but a simple one is joined by the baselines, without which it proves nothing.
    """
    if wanted is None:
        models = [model() for model in MODELS.values() if model.suits(data, repeats)]
    else:
        models = [as_model(m) for m in (wanted.split(",") if isinstance(wanted, str) else wanted)]
        names = [model.name for model in models]
        if not names or len(set(names)) < len(names):
            raise SettingError("Name one or more models, and each of them once.")
        if not all(model.simple for model in models):
            models += [m() for m in BASELINES if m.name not in names and m.suits(data, repeats)]
    order = {name: at for at, name in enumerate(MODELS)}
    ready, left_out = [], []
    for model in sorted(models, key=lambda model: order.get(model.name, len(order))):
        try:
            model.require_extras()
        except MissingExtraError as error:
            left_out.append(Entry(model.name, "left out", str(error)))
        else:
            ready.append(model)
    tuned = [model for model in ready if not isinstance(model, Blend)]
    return tuned, len(tuned) < len(ready), left_out
