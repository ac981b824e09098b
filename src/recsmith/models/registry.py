"""The table of models by name: ours, the cheapest first, and then those that others register."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from importlib.metadata import entry_points
from typing import Any, Protocol, TypeVar

from recsmith.errors import SettingError, first_line, suggest
from recsmith.models.autoencoders.autoencoder import DAE, Autoencoder
from recsmith.models.autoencoders.cdae import CDAE
from recsmith.models.autoencoders.linear import ItemItem, LinearAE
from recsmith.models.autoencoders.mult_vae import MultDAE, MultVAE
from recsmith.models.base import Model
from recsmith.models.baselines import BuyAgain, Popular
from recsmith.models.ensembles.blend import Blend
from recsmith.models.ensembles.reranker import Reranker
from recsmith.models.external import External
from recsmith.models.factors.ials import IALS
from recsmith.models.factors.pure_svd import PureSVD
from recsmith.models.linear.ease import EASE
from recsmith.models.linear.graph_filter import GraphFilter
from recsmith.models.linear.knn import ContentKNN, ItemKNN, UserKNN
from recsmith.models.linear.next_item import NextItem
from recsmith.models.linear.rp3beta import RP3Beta
from recsmith.models.linear.slim import SLIM
from recsmith.models.settings import settings_of
from recsmith.models.towers import MF, SequenceTower, TwoTower
from recsmith.runtime.options import log
from recsmith.scoring.scorer import REGISTERED_SCORERS, Scorer

T = TypeVar("T", bound=type)

ENTRY_POINTS = "recsmith.models"

_BUILT_IN: tuple[type[Model], ...] = (
    Popular,
    BuyAgain,
    NextItem,
    ItemKNN,
    RP3Beta,
    UserKNN,
    ContentKNN,
    GraphFilter,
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
    Reranker,
)


class Registry(Mapping[str, type[Model]]):
    """Other packages' entry points are loaded on first use, and not while they import recsmith."""

    def __init__(self, models: Iterable[type[Model]]) -> None:
        self.registered = {model.name: model for model in models}
        self._has_plugins = False

    def __getitem__(self, name: str) -> type[Model]:
        if name not in self.registered:
            self.load_plugins()
        return self.registered[name]

    def __iter__(self) -> Iterator[str]:
        self.load_plugins()
        return iter(self.registered)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        return repr(dict(self))

    def load_plugins(self) -> None:
        if self._has_plugins:
            return
        self._has_plugins = True
        for entry_point in entry_points(group=ENTRY_POINTS):
            try:
                register(entry_point.load())
            except Exception as error:  # one broken package must not take all models with it
                log.warning("Cannot load the model %s (%s).", entry_point.name, first_line(error))


MODELS = Registry(_BUILT_IN)


class FitsAndScores(Protocol):
    def fit(self, x: Any, /) -> Any: ...
    def score(self, x: Any, /) -> Any: ...


#: Wherever a model is asked for, its class or its name gives the defaults.
ModelLike = Model | type[Model] | str | FitsAndScores


def register(kind: T) -> T:
    """Add a model to those that work by name in the CLI, in `compare` and in saved models.

    Another package does the same with an entry point in the group `recsmith.models`.

    Args:
        kind: A dataclass derived from `Model` with a `name`, or one derived from `Scorer` with a
            `tag`, which can then be saved.

    Returns:
        The class, so that this works as a decorator.

    Raises:
        SettingError: It is no such class, or another class has its name.

    Example:
        >>> @rs.register
        ... @dataclass(frozen=True, kw_only=True)
        ... class Mine(rs.Model):
        ...     name = "mine"
        ...     def fit(self, x, context): ...
    """
    is_class = isinstance(kind, type) and issubclass(kind, Model | Scorer) and is_dataclass(kind)
    table: dict[str, Any] = REGISTERED_SCORERS
    name = getattr(kind, "tag", None)
    if is_class and issubclass(kind, Model):
        table, name = MODELS.registered, getattr(kind, "name", None)
    if not (is_class and isinstance(name, str)):
        raise SettingError(
            f"Cannot register {kind!r}; derive it from rs.Model with a name, or from rs.Scorer "
            "with a tag, as a dataclass."
        )
    # A notebook's cell that is run again defines the same class anew.
    if str(table.get(name, kind)) != str(kind):
        raise SettingError(f"The name {name!r} is taken by {table[name]}; choose another.")
    table[name] = kind
    return kind


def model_class(name: str) -> type[Model]:
    def plain(text: str) -> str:
        return text.strip().lower().replace("-", "").replace("_", "")

    if name in MODELS:
        return MODELS[name]
    for known, model in MODELS.items():
        if plain(known) == plain(name):
            return model
    raise SettingError(f"There is no model {name!r}; {suggest(name, MODELS)}")


def as_model(model: Any) -> Model:
    if isinstance(model, dict) and "name" in model:  # as in results and saved models
        model = model_class(model["name"])(**model.get("settings", {}))
    if isinstance(model, str):
        model = model_class(model)
    if isinstance(model, type) and (issubclass(model, Model) or _fits_and_scores(model)):
        try:
            model = model()
        except TypeError as error:
            raise SettingError(f"Cannot make a {model.__name__} ({error}); pass one.") from error
    if isinstance(model, Model):
        return model
    if not _fits_and_scores(model):
        raise SettingError(
            f"A {type(model).__name__} is not a model; pass one such as EASE() or 'ease', or an "
            "object with fit(X) and score(X)."
        )
    return External.of(model)


def _fits_and_scores(model: Any) -> bool:
    return all(callable(getattr(model, name, None)) for name in ("fit", "score"))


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
    if summary.startswith(f"{model.__name__}("):  # a dataclass with no docstring has its signature
        summary = ""
    return {"name": model.name, "class": model.__name__, "summary": summary, "settings": settings}
