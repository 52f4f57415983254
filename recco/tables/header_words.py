"""What people call the columns of a rating log."""

import re
import unicodedata

_USERS = (
    "user|person|customer|cust|cliente?|member|reviewer|rater|viewer|reader|listener|visitor"
    "|respondent|participant|(be)?nutzer|kunde|usu[aá]rio|utilisateur|utente"
)
_ITEMS = (
    "item|movie|film|producto?|book|song|track|artist|game|joke|anime|business|recipe|article"
    "|artikel|produkt|produit|produto|prodotto|pel[ií]cula"
)
_KEY = "(id|ids|idx|index|key|code|no|nr|num|number)"
ROW_NUMBERS = re.compile("|id|index|idx|row|rowid|rownames|no|unnamed0|indexlevel0")

# For each role, its names from the surest to the least sure.
ROLE_NAMES = {
    "user": (f"({_USERS}){_KEY}|id({_USERS})|uid", f"({_USERS})s?", f"({_USERS})name"),
    "item": (
        f"({_ITEMS}){_KEY}|id({_ITEMS})|iid|asin|isbn|sku|t?const",
        f"({_ITEMS})s?",
        f"({_ITEMS})(name|title)|title|parentasin",
    ),
    "rating": (
        "ratings?|scores?|stars?|overall|bewertung",
        f"({_USERS}|{_ITEMS}|my|your|own|star|review)(rating|score|stars)"
        "|(rating|score)(value|[0-9]+)",
        "(is|would)?(liked?|recommend(ed)?)|thumbs?(up)?|votedup",
    ),
    "weight": ("(sample|rating)?weights?",),
    "time": (
        "(unix|rating|review|event)?(timestamp|datetime)(ms|utc)?|unix(review)?time|ts|ratedat",
        "(rating|review|event)?date|daterated|ratedon|when|(last)?(modified|updated)(at|on)?",
        "(rating|review|event)?time|created(at|on)?|day",
    ),
}
# Any other column of times may date the rating too, unless it dates the item or the user.
OTHER_TIMES = (
    "(?!.*(release|publi|birth|sign|join|regist))"
    "(dt|ds|(date|fecha).*|.*(date|datum|time|timestamp|ed(at|on)|(review|event|rating)ts)(ms|utc)?)"
)
# Where a log has both, either may say which of a pair's ratings is the later.
CREATED, UPDATED = ".*(created|added).*", ".*(updated|modified).*"
# Counts, and other values that need not look like a scale. Then columns that are plainly no rating.
COUNTS = (
    "(n|num|total)?(play|listen|scrobble|stream|view|click|visit|purchase)(s|counts?)|n|counts?"
    "|freq(uency)?|(hours|minutes|seconds|times?)(played|watched|spent)|hours|minutes|seconds"
    "|playtime.*|(watch|dwell)time|duration"
)
MEASURES = "value|weights?|grade|marks?|points|percent.*|preference|strength|target|[ry]|0"
NOT_RATINGS = (
    ".*(price|preis|prix|precio|cost|amount|revenue|spend|discount|quantity|year|rank|position).*"
    "|.*id|qty|units|menge|(order|line|sub|grand)?total|age|month|week|hour|weekday|dayofweek|(zip|post)(code)?"
    f"|.*(order|invoice|session|transaction|category|store|shop){_KEY}?"
    "|(n|num)(ratings|reviews)|(rating|review)s?count|.*(verified|spoiler).*|instock|helpful.*"
)
# Mostly everybody's rating of the item, and seldom the pair's own.
AVERAGES = f"(av(era)?g|mean).*|.*(av(era)?ge?|mean)|({_ITEMS})(rating|score|stars)"


def name_key(name: object) -> str:
    """A header word less its case, spaces, punctuation and unit: `User ID (new)` is `userid`."""
    text = unicodedata.normalize("NFKC", str(name)[:200]).casefold()
    return re.sub(r"(?<=.)[(\[].*|:(token|float)(_seq)?$|[\W_]", "", text)


def role_of(name: str) -> str | None:
    key = name_key(name)
    return next(
        (role for role in ROLE_NAMES if re.fullmatch("|".join(ROLE_NAMES[role]), key)), None
    )


def names_rows(name: str) -> bool:
    """Whether a first column of this name says which row it is, and holds no data."""
    return ROW_NUMBERS.fullmatch(name_key(name)) is not None
