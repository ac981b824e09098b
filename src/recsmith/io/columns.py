"""Which column is which."""

import re
from collections.abc import Mapping, Sequence

from recsmith.errors import DataError, suggest
from recsmith.runtime.options import log

# The usual names of each role, in tiers. A later tier counts only where no earlier one matches,
# and two matches in one tier are ambiguous.
USUAL_NAMES = {
    "user": (
        "user userid uid customer customerid customerno customernumber custid client clientid "
        "member memberid visitor visitorid reviewerid buyer buyerid shopperid accountid personid",
        "username customername useremail customeremail email session sessionid",
        "visit visitid",
    ),
    "item": (
        "item itemid iid itemno itemcode product productid productcode sku skuid stockcode movie "
        "movieid article articleid asin isbn book bookid song songid track trackid videoid "
        "gameid animeid contentid businessid",
        "artist artistid parentasin variantid itemname productname lineitemsku",
        "title movietitle producttitle",
    ),
    "time": (
        "time timestamp ts datetime eventtime eventtimestamp invoicedate orderdate ordertime "
        "purchasedate purchasetime transactiondate unixtime unixreviewtime",
        "date eventdate createdat orderedat purchasedat ratedat tdat",
    ),
    "order": ("step seq sequence sequenceno sequencenumber eventindex",),
    "basket": (
        "basket basketid basketno basketnumber",
        "orderid orderno ordernumber ordernr",
        "invoice invoiceid invoiceno invoicenumber invoicenr",
        "transactionid transactionno transactionnumber receipt receiptid receiptno receiptnumber",
        "cartid",
    ),
    "rating": ("rating ratings stars starrating bookrating userrating overall",),
    "quantity": ("quantity qty units lineitemquantity",),
    "event": (
        "event eventtype eventname action actiontype behavior behaviour behaviortype",
        "type",
    ),
    "title": (
        "title movietitle itemtitle producttitle booktitle",
        "name productname itemname",
        "description",
    ),
}
ALL_USUAL_NAMES = {name for tiers in USUAL_NAMES.values() for name in " ".join(tiers).split()}
IGNORE = "none"
# Dates of a user, an item or the export, and of what later became of an event.
OTHER_DATES = re.compile(
    "birth|bday|dob$|^dob|born|signup|signedup|regist|join|enrol|since|first(seen|order|purchase)"
    "|last(login|seen|order|purchase)|(user|customer|account|member|item|product)(creat|added)"
    "|release|publi|launch|premier|expir|valid(from|to|until)|cancel|refund|return|deleted"
    "|ingest|(?<!down)(?<!up)load|export|snapshot|^etl"
)


def plain(name: str) -> str:
    """A column name without case, spacing, punctuation or a RecBole type."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def is_usual(name: str) -> bool:
    return plain(name) in ALL_USUAL_NAMES


def named(names: Sequence[str], wanted: str) -> str:
    """The column that the user means by `wanted`: its name, loosely, or its number from 1."""
    if wanted in names:
        return wanted
    loose = [name for name in names if plain(name) == plain(wanted)]
    if len(loose) == 1:
        return loose[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise DataError(f"There is no column {wanted!r}; {suggest(wanted, names)}")


def usual(names: Sequence[str], role: str) -> list[str]:
    """The columns with the most usual names for a role."""
    for tier in USUAL_NAMES.get(role, ()):
        if matches := [name for name in names if plain(name) in tier.split()]:
            return matches
    return []


def respelled(names: Sequence[str], known: Mapping[str, str]) -> list[str]:
    """`names`, each as what `known` maps it to in any letter case or spacing, if that is free."""
    loose = {plain(name): target for name, target in known.items() if plain(name)}
    result = list(names)
    for at, name in enumerate(names):
        target = known.get(name) or loose.get(plain(name), name)
        if target not in result:
            result[at] = target
    return result


def assign_roles(
    names: Sequence[str],
    given: Mapping[str, str],
    wanted: Sequence[str],
    guesses: Mapping[str, str],
    earlier: Mapping[str, str] | None = None,
    dated: Sequence[str] = (),
) -> dict[str, str]:
    """The column of each role: as `given`, else as in an `earlier` file, else by its usual name,
    else as guessed by position. Failing those, the time is the one among `dated`.
    """
    roles = {
        role: named(names, name) for role, name in given.items() if name != IGNORE or name in names
    }
    earlier = earlier or {}
    spelled = dict(zip(respelled(names, {n: n for n in earlier.values()}), names, strict=True))
    free = {name: own for name, own in spelled.items() if own not in roles.values()}
    roles |= {r: free[earlier[r]] for r in wanted if r not in given and earlier.get(r) in free}
    for role in wanted:
        if role in given or role in roles:
            continue
        # A weight may be taken from the rating or the quantity, which keep their own meaning,
        # and so does any column that tells the baskets.
        shared = ("basket",) if role == "time" else ("basket", "weight")
        taken = [name for other, name in roles.items() if other not in shared]
        guessed = [guesses[role]] if role in guesses else []
        if role == "time" and not guessed:
            guessed = [name for name in dated if not OTHER_DATES.search(plain(name))]
        matches = [name for name in usual(names, role) or guessed if name not in taken]
        if len(matches) > 1 and role == "basket":  # the log can be read without
            log.warning(
                "The basket could be the column %s, so neither is used; say which with "
                "--basket-col.", " or ".join(map(repr, matches)),
            )  # fmt: skip
            continue
        if len(matches) > 1:
            raise DataError(
                f"The {role} could be the column {' or '.join(map(repr, matches))}; "
                f"say which with --{role}-col."
            )
        if matches:
            roles[role] = matches[0]
    for role in ("user", "item", "event"):
        if role in wanted and role not in roles:
            raise DataError(
                f"There is no {role} column among {', '.join(map(repr, names))}; name it with "
                f"--{role}-col, or pass --no-header if that row is data."
            )
    if roles["user"] == roles["item"]:
        raise DataError(
            f"{roles['user']!r} cannot be both the user and the item; name two columns."
        )
    return {role: roles[role] for role in (*wanted, "weight", "title") if role in roles}
