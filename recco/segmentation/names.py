"""Names for clusters that a person would use. No two on a side are the same."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recco.compute.arrays import Ints
from recco.segmentation.catalogue import Catalogue
from recco.segmentation.columns import Column
from recco.segmentation.traits import Trait

N_EXAMPLES = 3
"""The shortest of this many typical titles goes into a name."""
NAMING_SHARE = 0.4
"""A trait names a cluster only if this share of the cluster's ratings are of items that have it."""
SHOWN_SHARE = 1 / 3
"""So must this share of the typical titles, or the list under the name would belie it."""
DEFINING_SHARE = 0.75
"""With this share of a cluster's items, a trait says it all and needs no example."""
MOSTLY = 0.5
"""A name says "mostly" of a trait that is surely above this share, and elsewhere below it."""
NO_FAVOURITE = "No clear favourite"


@dataclass(frozen=True)
class Numbering:
    """One side's cluster numbers, and the names that a previous segmentation hands down."""

    numbers: list[int]
    inherited: dict[int, str]
    """By number."""
    next_number: int
    elsewhere: frozenset[str] = frozenset()
    """The names that other maps of the page have taken."""

    @classmethod
    def fresh(cls, n_clusters: int, elsewhere: Iterable[str] = ()) -> Numbering:
        return cls(list(range(1, n_clusters + 1)), {}, n_clusters + 1, frozenset(elsewhere))


def item_names(
    catalogue: Catalogue,
    columns: Sequence[Column],
    typical: Sequence[Ints],
    clusters: Sequence[Ints],
    traits: Sequence[Sequence[Trait]],
    numbering: Numbering,
) -> list[str]:
    """A common trait, one of the `typical` items, or both: "Drama like Fargo"."""
    chosen = [
        _naming_trait(catalogue, columns, *each)
        for each in zip(clusters, typical, traits, strict=True)
    ]
    uses = Counter(text for text, _ in chosen)

    def candidates(
        members: Ints, shown: Ints, own: Sequence[Trait], text: str, holders: Ints
    ) -> Iterator[str]:
        if text and uses[text] == 1 and len(holders) >= DEFINING_SHARE * len(members):
            yield text
        for trait in own:
            if not text and min(trait.share, 1 - trait.share_elsewhere) >= DEFINING_SHARE:
                yield f"Items with {trait.text}"
        examples = [_spoken(catalogue.titles[item]) for item in shown[np.isin(shown, holders)]]
        for title in sorted(examples[:N_EXAMPLES], key=len):
            yield f"{text or 'Items'} like {title}"
        yield text or "Items"

    options = [
        candidates(members, shown, own, *naming)
        for members, shown, own, naming in zip(clusters, typical, traits, chosen, strict=True)
    ]
    return _distinct(options, numbering)


def user_names(
    likes: Sequence[Sequence[str]],
    dislikes: Sequence[Sequence[str]],
    traits: Sequence[Sequence[Trait]],
    numbering: Numbering,
) -> list[str]:
    """By the item clusters that each likes and dislikes: "Fans of Drama, not Horror"."""
    favourites = Counter(liked[0] for liked in likes if liked)

    def candidates(liked: list[str], disliked: list[str], shared: bool) -> Iterator[str]:
        if liked and not shared:
            yield f"Fans of {liked[0]}"
        yield from (f"Fans of {liked[0]} and {other}" for other in liked[1:])
        yield from (f"Fans of {one}, not {other}" for one in liked[:1] for other in disliked)
        yield from (f"Fans of {one}" for one in liked[:1])
        yield from (f"Not keen on {one}" for one in disliked)
        yield NO_FAVOURITE

    options = []
    for liked, disliked, own in zip(likes, dislikes, traits, strict=True):
        who = [
            f", mostly {trait.text}" for trait in own if trait.low > MOSTLY > trait.share_elsewhere
        ]
        shared = bool(liked) and favourites[liked[0]] > 1
        tastes = candidates(_in_a_sentence(liked), _in_a_sentence(disliked), shared)
        options.append([taste + "".join(who[:1]) for taste in tastes])
    # "No clear favourite" describes the evidence and not the people, so it is not handed down.
    kept = {n: name for n, name in numbering.inherited.items() if not name.startswith(NO_FAVOURITE)}
    return _distinct(options, replace(numbering, inherited=kept))


def _naming_trait(
    catalogue: Catalogue,
    columns: Sequence[Column],
    members: Ints,
    typical: Ints,
    traits: Sequence[Trait],
) -> tuple[str, Ints]:
    """The first trait that is a name in itself and common enough, and the members that have it."""
    by_name = {column.name: column for column in columns}
    for trait in (trait for trait in traits if trait.text == trait.value):
        holders = members[by_name[trait.column].holders(trait.value)[members]]
        common = catalogue.counts[holders].sum() >= NAMING_SHARE * catalogue.counts[members].sum()
        shown = np.isin(typical, holders).sum() >= SHOWN_SHARE * len(typical)
        if common and (shown or len(holders) >= DEFINING_SHARE * len(members)):
            return trait.text, holders
    return "", members


def _spoken(title: str) -> str:
    """A title as people say it.

    >>> _spoken("Matrix, The (1999)"), _spoken("2012")
    ('The Matrix', '2012')
    """
    return re.sub(r"^(.+), (The|An?)$", r"\2 \1", re.sub(r"(?<=\S) \(\d{4}\)$", "", title))


def _in_a_sentence(names: Sequence[str]) -> list[str]:
    return [re.sub(r"^Items\b", "items", name) for name in names]


def _distinct(options: Sequence[Iterable[str]], numbering: Numbering) -> list[str]:
    """Each cluster's inherited name, or else the first of its options that is still free."""
    names, taken = [], {*numbering.inherited.values(), *numbering.elsewhere}
    for number, own in zip(numbering.numbers, map(list, options), strict=True):
        free = (name for name in own if name not in taken)
        names.append(numbering.inherited.get(number) or next(free, f"{own[0]} ({number})"))
        taken.add(names[-1])
    return names
