"""What the commands on a saved model share: a model with its ratings, and titles for its items."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from recco.cli.console import note
from recco.cli.reading import Reading
from recco.errors import warn

if TYPE_CHECKING:
    from recco.predictors.base import Predictor
    from recco.ratings import Ids

OwnRatings = Annotated[
    list[Path] | None,
    Option(
        "--ratings",
        metavar="FILE",
        help="The training log, for a model without its ratings or its private file.",
    ),
]


def load_with_history(path: Path, ratings: list[Path] | None, reading: Reading) -> "Predictor[Any]":
    from recco.predictors.storage import load

    model = load(path)
    return model.with_history(reading.ratings(ratings)) if ratings else model


def model_files(path: Path) -> list[Path]:
    """Both files of a model, so that no output replaces either."""
    from recco.serving.files import private_path

    return [path, private_path(path)]


def note_saved(path: Path, with_history: bool) -> None:
    from recco.serving.files import private_path

    if (private := private_path(path)).exists():
        holds = "the users and their ratings" if with_history else "the users"
        note(f"Wrote {path}, which is safe to share, and {private}, which holds {holds}.")


def titler(path: Path, item_ids: "Ids", reading: Reading) -> Callable[[Any], list[str]]:
    """A function from item ids to their titles in the file, blank where it has none."""
    from recco.io.titles import read_titles
    from recco.serving.pairs import encode, spellings

    table = read_titles(path, known=item_ids, legacy_encoding=reading.encoding)
    titled, rows = encode(table["item"], "item")
    item_ids.locate(titled, "item")  # refuses ids that have lost their leading zeros
    titles = dict(zip(titled.texts[rows], table["title"], strict=True))
    if n_untitled := sum(item not in titles for item in item_ids):
        warn(
            f"{n_untitled:,} of the model's {len(item_ids):,} items have no title in {path}."
            + (spellings(item_ids, titled, "item") if n_untitled == len(item_ids) else "")
        )
    return lambda items: [titles.get(str(item), "") for item in items]
