"""Removing from a trained model what it learnt from too few people to be handed out."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from recco.compute.arrays import Bools, Floats
from recco.deep.rating.dynamics import NEVER
from recco.deep.rating.model import LatentModel


def shareable(model: LatentModel, rare_items: Bools, most_directions: int) -> LatentModel:
    """`model` has lost its users and its rare items' rows. This removes the rest.

    An item's drift is that of its last few raters. And the items' tables are sums over raters, so
    with nearly a column for each user they span every user's list. Where `most_directions` is less
    than the width of the implicit feedback, all the tables together are cut to that rank.
    """
    known, encoder = model.items.known, model.users.encoder
    known = replace(
        known, drifts=np.zeros_like(known.drifts), latest=np.full_like(known.latest, NEVER)
    )
    if most_directions < encoder.feedback_basis.shape[1] and not rare_items.all():
        tables = known.codes, encoder.rating_embeddings, encoder.mask_embeddings
        codes, ratings, masks, basis = _of_joint_rank(
            [*tables, encoder.feedback_basis], ~rare_items, most_directions
        )
        memberships = softmax(model.items.encoder.inference(codes), axis=1)
        known = replace(known, codes=codes, memberships=memberships)
        encoder = replace(
            encoder, rating_embeddings=ratings, mask_embeddings=masks, feedback_basis=basis
        )
    return replace(
        model, users=replace(model.users, encoder=encoder), items=replace(model.items, known=known)
    )


def _of_joint_rank(tables: list[Floats], rows: Bools, rank: int) -> list[Floats]:
    """Copies in which `rows` vary along the same few directions. Each table has an equal say."""
    centred = [table[rows] - table[rows].mean(axis=0) for table in tables]
    joined = np.hstack([table / (np.linalg.norm(table) or 1) for table in centred])
    directions = np.linalg.svd(joined, full_matrices=False).U[:, :rank]
    copies = [table.copy() for table in tables]
    for copy, table in zip(copies, centred, strict=True):
        copy[rows] = copy[rows].mean(axis=0) + directions @ (directions.T @ table)
    return copies
