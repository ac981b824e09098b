"""The table of models, in the order in which `compare` tries them: the cheapest first."""

from collections.abc import Iterable
from typing import Any

from recsmith.errors import SettingError, suggest
from recsmith.models.autoencoder import Autoencoder
from recsmith.models.base import Model
from recsmith.models.blend import Blend
from recsmith.models.buy_again import BuyAgain
from recsmith.models.cdae import CDAE
from recsmith.models.content_knn import ContentKNN
from recsmith.models.dae import DAE
from recsmith.models.ease import EASE
from recsmith.models.ials import IALS
from recsmith.models.item_item import ItemItem
from recsmith.models.item_knn import ItemKNN
from recsmith.models.linear_ae import LinearAE
from recsmith.models.mf import MF
from recsmith.models.mult_dae import MultDAE
from recsmith.models.mult_vae import MultVAE
from recsmith.models.popular import Popular
from recsmith.models.pure_svd import PureSVD
from recsmith.models.rp3beta import RP3Beta
from recsmith.models.sequence_tower import SequenceTower
from recsmith.models.settings import settings_of
from recsmith.models.slim import SLIM
from recsmith.models.two_tower import TwoTower
from recsmith.models.user_knn import UserKNN

_ALL: tuple[type[Model], ...] = (
    Popular,
    BuyAgain,
    ItemKNN,
    RP3Beta,
    UserKNN,
    ContentKNN,
    EASE,
    SLIM,
    PureSVD,
    IALS,
    LinearAE,
    Autoencoder,
    DAE,
    TwoTower,
    CDAE,
    SequenceTower,
    MultDAE,
    MultVAE,
    ItemItem,
    MF,
    Blend,
)
MODELS = {model.name: model for model in _ALL}

#: Wherever a model is asked for, its class or its name gives the defaults.
ModelLike = Model | type[Model] | str


def model_class(name: str) -> type[Model]:
    def plain(text: str) -> str:
        return text.strip().lower().replace("-", "").replace("_", "")

    for known, model in MODELS.items():
        if plain(known) == plain(name):
            return model
    raise SettingError(f"There is no model {name!r}; {suggest(name, MODELS)}")


def as_model(model: Any) -> Model:
    if isinstance(model, dict) and "name" in model:  # as in results and saved models
        model = model_class(model["name"])(**model.get("settings", {}))
    if isinstance(model, str):
        model = model_class(model)
    if isinstance(model, type) and issubclass(model, Model):
        model = model()
    if not isinstance(model, Model):
        raise SettingError(
            f"A {type(model).__name__} is not a model; pass one such as EASE() or 'ease'."
        )
    return model


def parse_settings(model: type[Model], assignments: Iterable[str]) -> dict[str, Any]:
    """The values of texts such as `l2=500`."""
    declared, values = settings_of(model), {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise SettingError(f"{assignment!r} gives no value; write a setting as name=value.")
        name = name.strip().replace("-", "_")
        values[name] = declared[name].parse(text) if name in declared else text
    return values


def describe(model: type[Model]) -> dict[str, Any]:
    """A model and its settings as plain values, for help and docs."""
    settings = {
        name: {
            "default": each.default,
            "search": each.search and str(each.search),
            "meaning": each.meaning,
        }
        for name, each in settings_of(model).items()
    }
    summary = " ".join((model.__doc__ or "").split("\n\n")[0].split())
    return {"name": model.name, "class": model.__name__, "summary": summary, "settings": settings}
