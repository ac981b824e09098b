"""The names of columns: what they usually mean, and which one a user means."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from recsmith.errors import DataError, suggest

ID = "(ids?|uu?id|guid|key|no|nr|num|number|nummer|code|ref|hash|idx|index|token)"
USER = (
    "(user|usr|customer|cust|client|member|visitor|reviewer|buyer|shopper|account|person|household"
    "|subscriber|player|listener|reader|viewer|student|learner|patron|profile|contact|steam"
    "|kunden?|cliente|usuario|utilisateur)"
)
ITEM = (
    "(item|product|prod|sku|movie|film|article|book|song|track|video|game|anime|content|business"
    "|recipe|news|listing|artikel|produkt|produit|producto|produto)"
)
ORDER = "(order|purchase|transaction|invoice|sale)"
WHEN = "(date|time|datetime|timestamp|tstamp|ts|dt)"
LINE = "(lineitems?|line|orderline|orderitem|variant)"
# Flags that speak against a row where they are set.
UNDONE = (
    "(is|was)?(refund(ed)?|return(ed)?|cancell?ed|void(ed)?|deleted|skip(ped)?)(at|flag|shipment|qty)?"
    "|(qty|quantity)(refunded|returned|cancell?ed)"
)
DISLIKED = "(is)?(disliked?|hated?|thumbs?down|notinterested)"

# Patterns for the usual names of each role, in tiers. An earlier tier is the surer sign.
USUAL_NAMES = {
    "user": (
        f"{USER}uniqueid",
        f"{USER}(user)?{ID}?|id{USER}|uid|distinctid",
        f"{USER}?(email|emailaddress)|(billing|contact)email|emailbilling|username",
        "(userpseudo|anonymous|anon|cookie|fullvisitor|domainuser|networkuser|amplitude|device)id",
        f"{USER}name|(loyalty|loyaltycard|membercard){ID}",
        f"(user)?session{ID}?",
        "visit|visitid|idvisit",
    ),
    "item": (
        f"{ITEM}{ID}?|id{ITEM}|(product|item)skus?|iid|stockcode|asin|isbn(1[03])?",
        f"{ITEM}s|{ITEM}({ID}?(list|seq|sequence)|ur[il])|parentasin|variantid|{LINE}(sku|productid)"
        f"|ean|upc|gtin|barcode|plu|aid|(app|venue|poi|course|episode|post)id",
        f"({ITEM}|{LINE})names?|lineitems?|history",
        f"artist{ID}?|artistname",
        f"{ITEM}?title",
    ),
    "time": (
        f"time|timestamp|ts|datetime|unix(review)?time|(time|timestamp|datetime)(utc|ms)"
        f"|(order)?{ORDER}{WHEN}|event(time|timestamp|datetime|ts)",
        f"(event|trans|txn|view|visit|review|rating|watch)?date|tdat|datum|fecha"
        f"|(order)?(created|ordered|placed|purchased|rated|played"
        f"|watched|viewed|occurred)(at|on|{WHEN})(utc)?|date(created|added|ordered|placed|rated)",
    ),
    "order": ("step|seq|sequence|sequence(no|number)|eventindex",),
    "basket": (
        "basket(id|no|number)?",
        "order(id|no|number|nr|name)|(order)?incrementid|(bestell|beleg)(nr|nummer)",
        "invoice(id|no|number|nr)?",
        "transaction(id|no|number)|receipt(id|no|number)?|(bill|ticket)(no|number)",
        "cartid",
    ),
    "rating": (
        "(star|book|user|my|review|overall)?rating(val|value|score)?|ratings|(review)?(stars|overall)"
        "|(review|my|user)score",
        "score|label|target|thumbs?(up)?|vote|votedup|feedback|(is)?(click|clicked|recommended)"
        f"|rate|grade|preference|sentiment|nota|bewertung|({ITEM}|{USER})rating",
        f"(is)?(liked?|purchased|bought|converted)|{DISLIKED}",
        "(event)?value|interaction|response|relevance",
    ),
    "quantity": (f"({LINE}|item|product)?(quantity|qty)(ordered|refund)?|units|menge",),
    "event": (
        f"(event|action|behaviou?r|feedback|interaction|activity)(type|name)?|reaction|{LINE}type",
        f"({ORDER}|operation)?type",
    ),
    "status": (
        f"(order|financial|payment|transaction|{LINE}|item)?status|(order|payment)state|{UNDONE}",
    ),
    "title": (
        f"{ITEM}?title",
        f"({ITEM}|{LINE})name|name",
        f"({ITEM})?description",
    ),
}
TIERS = {role: [re.compile(tier) for tier in tiers] for role, tiers in USUAL_NAMES.items()}
HEADER_NAME = re.compile(
    "|".join(
        pattern
        for role, tiers in USUAL_NAMES.items()
        for pattern in {"rating": tiers[:1], "status": ()}.get(role, tiers)
    )
)
# Usual names that could as well be an item in a list.
NOUNS = {
    noun + ending
    for noun in re.findall(r"\w+", f"{ITEM}|{USER}|artist|title|history")
    for ending in ("", "s")
    if noun not in ("item", "product", "sku", "user", "customer")
}
NUMBERED = re.compile(r"(item|product|sku|article|artikel)(id|name)?\d+")
AMOUNT = re.compile("(line|net|gross|total)?(amount|total|price|revenue|sales)")
IGNORE = "none"
# Prefixes that make a usual name that of a line, of staff, or of some other item.
OTHER_OWNERS = re.compile(
    "(order|line|cart|basket|invoice|sales?|transaction)item|seller|staff|employee|cashier|admin"
    "|author|owner|created|updated|related|referr|previous|next|^last|^first|parent|bank|utm"
)
# Columns that a log has beside its users and items, and that no elimination should leave as those.
OTHER_NAMES = re.compile(
    "^(column\\d*|unnamed\\d*|index|row.*|id)$|price|amount|total|cost|revenue|value|count|weight"
    "|categor|brand|store|shop|channel|country|city|region|page|campaign|order|line|event|payment"
    "|transaction|genre|tag|age$|gender|sex|type|group|segment|rank|score|year|month|week|day"
    "|test|train|split|fold|promo|sale|gift"
)
# Dates of a user, an item or the export, and of what later became of an event.
OTHER_DATES = re.compile(
    "birth|bday|dob$|^dob|born|signup|signedup|regist|join|enrol|since|first(seen|order|purchase)"
    "|last(login|seen|order|purchase)|(user|customer|account|member|item|product)(creat|added)"
    "|release|publi|launch|premier|expir|valid(from|to|until)|cancel|refund|return|deleted"
    "|ingest|(?<!down)(?<!up)load|export|snapshot|^etl|deliver|ship|fulfil|approv|due|firsttouch"
)


@lru_cache(1 << 14)
def plain(name: str) -> str:
    """A column name without case, spacing, punctuation or a RecBole type."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


@lru_cache(1 << 14)
def tier(name: str, role: str) -> float | None:
    """How usual a name is for a role, from 0. A nested field, a.b.c, may also go by b.c or c."""
    if not re.search("[A-Za-z]", name):
        return None
    path = re.split("[./]", re.sub(r"\.\$\w+$", "", name))  # MongoDB wraps values, as in id.$oid
    ends = [plain("".join(path[at:])) for at in range(len(path))]
    if len(path) > 1:
        ends.insert(1, plain(path[-2]).removesuffix("s") + ends[-1])  # items.id, as item_id
    for at, pattern in enumerate(TIERS.get(role, ())):
        if any(map(pattern.fullmatch, ends)):
            return at + 0.5 * (len(path) > 1 and not pattern.fullmatch(ends[0]))
    return None


def without_prefix(name: str) -> list[str]:
    """What a name such as shop_customer_id may mean: customer_id. Not so order_item_id."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name.rpartition(".")[2])
    ends = ["".join(words[at:]) for at in range(1, len(words))]
    is_id = re.search(f"({ID}|sku|name|email|ur[il])$", plain(name))
    return ends if is_id and not OTHER_OWNERS.search(plain(name)) else []


@lru_cache(1 << 14)
def is_usual(name: str) -> bool:
    """Whether it is a sign of a header. Words such as "like" and "books" are as likely data."""
    word = plain(name)
    is_plural = word in NOUNS and word.endswith(("s", "history"))
    return "." not in name and not is_plural and bool(HEADER_NAME.fullmatch(word))


def ranked(names: Sequence[str], role: str) -> dict[str, float]:
    """The columns with a usual name for a role, and their tiers, the most usual first."""
    tiers = {name: at for name in names if (at := tier(name, role)) is not None}
    return dict(sorted(tiers.items(), key=lambda pair: pair[1]))


def usual(names: Sequence[str], role: str) -> list[str]:
    """The columns with the most usual names for a role."""
    tiers = ranked(names, role)
    return [name for name, at in tiers.items() if at == min(tiers.values())]


def find(names: Sequence[str], wanted: str) -> str | None:
    """The column that the user means by `wanted`: its name, loosely, or its number from 1."""
    if wanted in names:
        return wanted
    loose = [name for name in names if plain(name) == plain(wanted)]
    if len(loose) == 1:
        return loose[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    return None


def named(names: Sequence[str], wanted: str) -> str:
    if (name := find(names, wanted)) is None:
        raise DataError(f"There is no column {wanted!r}; {suggest(wanted, names)}")
    return name


def respelled(names: Sequence[str], known: Mapping[str, str]) -> list[str]:
    """`names`, each as what `known` maps it to in any letter case or spacing, if that is free."""
    loose = {plain(name): target for name, target in known.items() if plain(name)}
    result, used = list(names), set(names)
    for at, name in enumerate(names):
        target = known.get(name) or loose.get(plain(name), name)
        if target not in used:
            result[at] = target
            used ^= {name, target}
    return result


def assign_roles(
    names: Sequence[str],
    given: Mapping[str, str],
    wanted: Sequence[str],
    guesses: Mapping[str, str],
) -> dict[str, str]:
    """For a table that is no log: each role's column as `given`, by its name, or by position."""
    roles = {role: named(names, name) for role, name in given.items()}
    for role in (role for role in wanted if role not in given):
        matches = usual(names, role) or ([guesses[role]] if role in guesses else [])
        if len(matches) != 1:
            raise DataError(
                f"Cannot tell which of {', '.join(map(repr, matches or names))} is the {role}; "
                f"name just one column {role!r}."
            )
        roles[role] = matches[0]
    return roles
