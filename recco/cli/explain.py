"""`recco explain`: one prediction, in parts."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from recco.cli.console import print_json, print_line, print_table
from recco.cli.options import Json, ModelFile, Threads, Titles
from recco.cli.reading import Reading, reads_ratings
from recco.cli.serving import OwnRatings, load_with_history, titler

if TYPE_CHECKING:
    from recco.serving.explanation import Explanation

MEANINGS = {
    "overall": "for an unknown user and item",
    "user": "how this user rates in general",
    "item": "how this item is rated in general",
    "taste": "how this item suits this user",
    "time": "how things stand at this time",
    "clipping": "to stay within the scale",
}


@reads_ratings
def explain(
    model_file: ModelFile,
    user: Annotated[str, Argument(metavar="USER", help="The user's id.")],
    item: Annotated[str, Argument(metavar="ITEM", help="The item's id.")],
    n: Annotated[int, Option("-n", metavar="N", help="How many of their ratings to show.")] = 5,
    time: Annotated[
        str | None, Option("--time", metavar="DATE", help="When.  [default: the end of the log]")
    ] = None,
    items: Titles = None,
    ratings: OwnRatings = None,
    as_json: Json = False,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Show what lies behind one prediction.

    If an id starts with a hyphen, put the options first and then --.
    """
    from recco.compute.threads import use_threads

    with use_threads(threads):
        model = load_with_history(model_file, ratings, reading)
        explanation = model.explain(user, item, n, time=time)
    evidence, title = explanation.evidence, ""
    if items is not None:
        title, *evidence["title"] = titler(items, model.item_ids_, reading)(
            [explanation.item, *evidence["item"]]
        )
    elif (table := model.state_.items.attributes) is not None and (
        titles := table.titles(map(str, [explanation.item, *evidence["item"]]))
    ):
        title, *evidence["title"] = titles
    if as_json:
        print_json(asdict(explanation) | {"evidence": evidence.to_dict("records")})
    else:
        _print_parts(explanation, title)
        _print_evidence(explanation)


def _print_parts(explanation: "Explanation", title: str) -> None:
    print_line(f"User {explanation.user}, item {explanation.item}{title and ': '}{title}")
    if explanation.rating is not None:
        print_line(f"They have rated it {explanation.rating:g}, and the model knows that.")
    print_line()
    rows = [
        (part, _signed(value) if part != "overall" else f"{value:.3f}", _meaning(part))
        for part, value in explanation.parts.items()
        if part != "clipping" or value
    ]
    total = ("prediction", f"{explanation.prediction:.3f}", "")
    print_table(("part", "value", "meaning"), [*rows, total], left=(0, 2))


def _print_evidence(explanation: "Explanation") -> None:
    evidence = explanation.evidence
    if len(evidence):
        print_line()
        print_line("Their ratings that move it most:")
        print_line()
        text = evidence.assign(
            rating=evidence["rating"].map("{:g}".format),
            influence=evidence["influence"].map(_signed),
        )
        print_table(list(text.columns), text.to_numpy().tolist(), left=(0, 3))


def _meaning(part: str) -> str:
    noun, _, column = part.partition(".")
    return f"what the {noun}'s {column} adds" if column else MEANINGS[part]


def _signed(value: float) -> str:
    return f"{value:+z.3f}"
