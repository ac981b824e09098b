"""The table of models, in the order in which `compare` tries them: the cheapest first."""

from collections.abc import Iterable
from typing import Any

from recsmith.errors import SettingError, suggest
from recsmith.models.autoencoders.autoencoder import Autoencoder
from recsmith.models.autoencoders.cdae import CDAE
from recsmith.models.autoencoders.dae import DAE
from recsmith.models.autoencoders.item_item import ItemItem
from recsmith.models.autoencoders.linear_ae import LinearAE
from recsmith.models.autoencoders.mult_dae import MultDAE
from recsmith.models.autoencoders.mult_vae import MultVAE
from recsmith.models.base import Model
from recsmith.models.baselines import BuyAgain, Popular
from recsmith.models.ensembles.blend import Blend
from recsmith.models.factors.ials import IALS
from recsmith.models.factors.pure_svd import PureSVD
from recsmith.models.linear.ease import EASE
from recsmith.models.linear.knn import ContentKNN, ItemKNN, UserKNN
from recsmith.models.linear.rp3beta import RP3Beta
from recsmith.models.linear.slim import SLIM
from recsmith.models.settings import settings_of
from recsmith.models.towers import MF, SequenceTower, TwoTower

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
