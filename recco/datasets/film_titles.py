"""Invented film titles, genre tags and directors for the simulators."""

from collections import Counter

import numpy as np
import pandas as pd

from recco.compute.arrays import Ints

_NOUNS = {
    "Action": "Pursuit Strike Convoy Ambush Getaway Siege Recoil Mercenary Detonator Showdown",
    "Romance": "Promise Waltz Letter Summer Embrace Courtship Serenade Bouquet Vow Rendezvous",
    "Horror": "Cellar Curse Crypt Howling Seance Scarecrow Omen Attic Ritual Revenant",
    "Comedy": "Uncle Mix-Up Weekend Roommate Caper Fiasco Reunion Intern Picnic Blunder",
    "Animation": "Otter Teapot Dragonfly Penguin Balloon Acorn Walrus Kite Hedgehog Toybox",
    "Drama": "Harvest Verdict Inheritance Orchard Confession Widow Crossing Debt Tenant Quarry",
    "Thriller": "Witness Cipher Alibi Informant Dossier Ransom Wiretap Decoy Motive Defector",
    "Family": "Puppy Treehouse Holiday Lighthouse Pony Campfire Snowman Circus Meadow Sleigh",
    "Classic": "Duchess Stagecoach Gentleman Ballroom Steamer Frontier Heiress Parlour Regiment",
    "Foreign": "Fresco Piazza Monsoon Ferryman Lantern Sonata Courtyard Pilgrim Tundra Bazaar",
}
_ADJECTIVES = (
    "Last Crimson Silent Second Hidden Midnight Broken Golden Distant Reckless Little Endless "
    "Borrowed Northern Forgotten Perfect Winter Crooked Velvet Accidental Hollow Restless Paper"
)
_SURNAME_STARTS = (
    "Ash Bram Cald Dun Els Fen Gal Hol Ives Jor Kes Lar Mor Nor Os Pem Rav Sel Tor Vel"
)
_SURNAME_ENDS = (
    "berg by court dale ford gren holm ley mont ner ova quist ridge sen ski ton vik wick"
)
_GENRES = list(_NOUNS)
OFF_GENRE_SHARE, SECOND_TAG_SHARE = 0.15, 0.3
"""Of films: those whose genre is drawn at random, and those that draw a second one."""


def invent_titles(
    groups: Ints, rng: np.random.Generator, years: Ints | None = None
) -> pd.DataFrame:
    """Columns title and tags, a row an item. Most items of one group share a genre."""
    n_items = len(groups)
    strays, others = rng.integers(len(_GENRES), size=(2, n_items))
    genres = np.where(rng.random(n_items) < OFF_GENRE_SHARE, strays, groups % len(_GENRES))
    seconds = np.where(rng.random(n_items) < SECOND_TAG_SHARE, others, genres)
    adjectives = rng.choice(_ADJECTIVES.split(), n_items)
    picks = rng.random(n_items)
    years = rng.integers(1975, 1998, n_items) if years is None else years

    made: Counter[str] = Counter()
    titles, tags = [], []
    for n in range(n_items):
        nouns = _NOUNS[_GENRES[genres[n]]].split()
        name = f"The {adjectives[n]} {nouns[int(picks[n] * len(nouns))]}"
        made[name] += 1
        sequel = f" {made[name]}" if made[name] > 1 else ""
        titles.append(f"{name}{sequel} ({years[n]})")
        tags.append(tuple(dict.fromkeys([_GENRES[genres[n]], _GENRES[seconds[n]]])))
    return pd.DataFrame({"title": titles, "tags": tags})


def invent_directors(numbers: Ints) -> list[str]:
    """A surname for each number. They repeat after 360."""
    starts, ends = _SURNAME_STARTS.split(), _SURNAME_ENDS.split()
    rounds, firsts = np.divmod(numbers, len(starts))
    return [starts[a] + ends[b] for a, b in zip(firsts, (firsts + rounds) % len(ends), strict=True)]
