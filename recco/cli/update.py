"""`recco update`: bring a saved model up to date without a refit."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from recco.cli.console import note
from recco.cli.options import ModelFile, ModelOutput, Threads
from recco.cli.reading import ItemTable, Reading, UserTable, reads_ratings
from recco.cli.serving import OwnRatings, note_saved
from recco.errors import NoRatings, ReccoError
from recco.messages import counted

if TYPE_CHECKING:
    from recco.ratings import Ratings


@reads_ratings
def update(
    model_file: ModelFile,
    new_ratings: Annotated[
        list[Path] | None,
        Argument(metavar="[RATINGS]...", help="New ratings. A file may be empty.", readable=False),
    ] = None,
    *,
    output: ModelOutput,
    users: UserTable = None,
    items: ItemTable = None,
    forget: Annotated[
        Path | None,
        Option("--forget", metavar="FILE", help="Remove the users in this list of ids."),
    ] = None,
    ratings: OwnRatings = None,
    threads: Threads = None,
    reading: Reading,
) -> None:
    """Add ratings, users and items to a model, or make it forget users.

    The output may be the model itself. Users are forgotten last, so their new ratings go too.
    """
    from recco.compute.threads import use_threads
    from recco.io.output import check_output
    from recco.predictors.storage import load
    from recco.serving.files import check_model_output, private_path

    if not (new_ratings or users or items or forget or ratings):
        raise ReccoError("Say what is new: RATINGS, --users, --items, --forget or --ratings.")
    check_model_output(output, [*(new_ratings or ()), users, items, forget, *(ratings or ())])
    check_output(output, [private_path(model_file)])
    with use_threads(threads):
        model = load(model_file)
        keeps_history = model.history_ is not None
        if ratings:
            model = model.with_history(reading.ratings(ratings))
        before = len(model.user_ids_), len(model.item_ids_)
        if items is not None:
            with suppress(NoRatings):  # an empty day
                model = model.with_items(reading.table(items, "item"))
        if users is not None:
            with suppress(NoRatings):
                model = model.with_users(reading.table(users, "user"))
        if new_ratings and (added := _read_new_ratings(new_ratings, reading)) is not None:
            model = model.with_ratings(added)
        n_users, n_items = len(model.user_ids_), len(model.item_ids_)
        if forget is not None:
            model = model.without_users(_read_users(forget, reading))
        model.save(output, history=keeps_history)
    note(
        f"Added {counted(n_users - before[0], 'user')} and {counted(n_items - before[1], 'item')}."
        + (f" Forgot {counted(n_users - len(model.user_ids_), 'user')}." if forget else "")
    )
    note_saved(output, keeps_history)


def _read_new_ratings(paths: list[Path], reading: Reading) -> "Ratings | None":
    try:
        return reading.ratings(paths)
    except NoRatings as cause:
        note(f"There are no new ratings: {cause}")
        return None


def _read_users(path: Path, reading: Reading) -> list[str]:
    from recco.io.lists import read_ids

    try:
        return read_ids(path, "user", reading.encoding)
    except NoRatings:
        return []
