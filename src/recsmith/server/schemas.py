"""What may be asked, within which limits, and what is answered."""

from enum import Enum, auto
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recsmith.scoring.rules import RULE_HELP, RULE_NAMES, Rules

MAX_K, MAX_HISTORY, MAX_BATCH, MAX_LISTED, MAX_CONDITIONS = 1000, 10_000, 1000, 200_000, 20
MAX_ANSWERED = 100_000
# Each item of these is explained or reranked on its own.
MAX_EXPLAINED, MAX_RERANKED = 200, 2000
MAX_SMALL_BATCH = 16
# A medium body raises a request's cost by one step, and a large one to the highest.
MEDIUM_BODY_BYTES, LARGE_BODY_BYTES = 16 << 10, 128 << 10

Text = Annotated[str, Field(max_length=1000)]
Id = Text | int
History = Annotated[list[Id], Field(max_length=MAX_HISTORY, fail_fast=True)]
Listed = Annotated[list[Id], Field(max_length=MAX_LISTED, fail_fast=True)]
Texts = Annotated[list[Text], Field(max_length=MAX_CONDITIONS)]
Viewer = Annotated[
    Id | None, Field(description="Who will see it, for rules on what they have had.")
]
K = Annotated[int, Field(ge=1, le=MAX_K)]


class Cost(Enum):
    """How much work a request looks like, which chooses its queue."""

    PLAIN = auto()
    SMALL = auto()
    LARGE = auto()


class Asking(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def cost(self) -> Cost:
        return Cost.SMALL


def _rule(name: str, **limits: Any) -> Any:
    return Field(None, description=RULE_HELP[name], **limits)


class Shaping(Asking):
    """The fields of `Rules`, within a server's limits."""

    k: K = 10
    allow: Listed | None = _rule("allow")
    exclude: Listed | None = _rule("exclude")
    where: Text | Texts | None = _rule("where")
    cap: dict[Text, K] | None = _rule("cap", max_length=MAX_CONDITIONS)
    boost: dict[Text, float] | None = _rule("boost", max_length=MAX_CONDITIONS)
    diversity: float | None = _rule("diversity", ge=0, le=1)
    repeats: bool | Literal["only"] | None = _rule("repeats")
    not_within_days: float | None = _rule("not_within_days", ge=0)
    new_items: int | None = _rule("new_items", ge=0, le=MAX_K)
    columns: Texts | None = Field(None, description="Columns of the table to add to each entry.")

    def rules(self) -> Rules:
        given = self.model_fields_set.intersection(RULE_NAMES)
        return Rules.of({name: getattr(self, name) for name in given})


class Explained(Shaping):
    reasons: int = Field(0, ge=0, le=20, description="Items of the history to name for each item.")

    def _within_limits(self, lists: int) -> Self:
        if lists * self.k > MAX_ANSWERED:
            raise ValueError(
                f"an answer has up to {MAX_ANSWERED:,} items in all; lower k or the batch"
            )
        if self.reasons and lists * self.k > MAX_EXPLAINED:
            raise ValueError(f"reasons are given for up to {MAX_EXPLAINED} items in all; lower k")
        if (self.diversity or self.cap) and lists * max(self.k, 10) > MAX_RERANKED:
            raise ValueError(
                f"up to {MAX_RERANKED:,} items in all are reranked; lower k or the batch"
            )
        return self


class Someone(Asking):
    user: Id | None = None
    history: History | None = Field(None, description="Oldest first. With a user, fresh events.")

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.user is None and self.history is None:
            raise ValueError("give a user, a history or both")
        return self

    def as_batch(self) -> tuple[list[Id] | None, list[list[Id]] | None]:
        users = None if self.user is None else [self.user]
        return users, None if self.history is None else [self.history]


class Recommend(Explained, Someone):
    @model_validator(mode="after")
    def _limited(self) -> Self:
        return self._within_limits(1)

    def cost(self) -> Cost:
        return Cost.SMALL if self.reasons or self.diversity or self.cap else Cost.PLAIN


class RecommendBatch(Explained):
    users: Annotated[list[Id], Field(max_length=MAX_BATCH, fail_fast=True)] | None = None
    histories: Annotated[list[History], Field(max_length=MAX_BATCH, fail_fast=True)] | None = None

    @model_validator(mode="after")
    def _limited(self) -> Self:
        if self.users is None and self.histories is None:
            raise ValueError("give users, histories or both")
        return self._within_limits(len(self.users or self.histories or ()))

    def cost(self) -> Cost:
        n_lists = len(self.users or self.histories or ())
        return Cost.LARGE if n_lists > MAX_SMALL_BATCH or n_lists * self.k > MAX_K else Cost.SMALL


class Similar(Shaping):
    item: Id
    user: Viewer = None


class Together(Explained):
    basket: History
    user: Viewer = None

    @model_validator(mode="after")
    def _limited(self) -> Self:
        return self._within_limits(1)


class Audience(Shaping):
    """Its rules are about users, and the users table."""

    item: Id
    k: int = Field(100, ge=1, le=MAX_ANSWERED)

    def cost(self) -> Cost:
        return Cost.LARGE


class Search(Asking):
    text: str = Field("", max_length=200, description="Words that the title or ID must hold.")
    k: K = 10


class Explain(Someone):
    item: Id


class Item(BaseModel):
    item: Id
    title: str | None = None


class Contribution(Item):
    contribution: float


class Scored(Item):
    score: float
    reasons: list[Contribution] | None = None
    columns: dict[str, Any] | None = None


class ScoredUser(BaseModel):
    user: Id
    score: float
    columns: dict[str, Any] | None = None


class Users(BaseModel):
    users: list[ScoredUser]


class Items(BaseModel):
    items: list[Scored]


class Recommendation(Items):
    fallback: bool = Field(description="The model could not place this user: these are popular.")
    unknown_items: list[Id] = []
    unknown_user: bool = Field(False, description="The user that was named is not in the model.")


class Completion(Recommendation):
    from_baskets: bool = Field(description="If false, the users' histories stood in for baskets.")


class Recommendations(BaseModel):
    lists: list[Recommendation]
    unknown_items: list[Id]


class Explanation(BaseModel):
    score: float
    exact: bool = Field(description="Whether the contributions are the terms of a sum.")
    fallback: bool
    contributions: list[Contribution]
    unknown_items: list[Id]


class Health(BaseModel):
    status: str
    model: str
    version: str
    users: int
    items: int
    refused: bool = Field(description="A newer save was refused, and this is the earlier model.")


class Refusal(BaseModel):
    detail: str
