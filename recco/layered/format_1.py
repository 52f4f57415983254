"""The arrays of a format 1 model file, as today's `Posterior` names them.

What format 1 lacked gets the value under which it has no effect.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recco.layered.attributes import AttributeEffects
from recco.layered.dynamics import Paths
from recco.layered.interactions import Interactions
from recco.layered.ordinal import LATENT_SPREAD

RENAMED = {
    "ladder": "ordinal",
    "knots": "cutpoints",
    "tastes": "factors",
    "noises": "log_noises",
    "stretches": "log_gaps",
    "doubts": "variances",
    "doubt_terms": "variance_terms",
    "stranger": "unknown",
    "ties": "neighbourhood",
    "partners": "neighbours",
    "nudges": "corrections",
    "echoes": "estimates",
}
UNBOUNDED = 1e30


def migrated(old: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    arrays = {
        ".".join(RENAMED.get(word, word) for word in name.split(".")): values
        for name, values in old.items()
    }
    added: dict[str, Any] = {"usual_time_effect": 0.0, "ordinal.latent_spread": LATENT_SPREAD}
    added["ordinal.is_continuous"] = not np.array_equal(old["ladder.lows"], old["ladder.highs"])
    added |= Paths.none(1).to_arrays("trend.")
    for side in ("users", "items"):
        n_rows = arrays[f"{side}.members.offsets"].size
        for name in ("surprises", "selections", "shifts"):
            added[f"{side}.members.{name}"] = np.zeros(n_rows)
            added[f"{side}.unknown.{name}"] = np.zeros(1, np.float32)
        added |= {
            f"{side}.cold.trusted_count": 0.0,
            f"{side}.cold.next_ratings": 0.0,
            f"{side}.cold.reach": UNBOUNDED,
            f"{side}.cold.selection_shrinkage": UNBOUNDED,
            f"{side}.cold.affinity_share": 1.0,
            f"{side}.cold.spreads": arrays[f"{side}.spreads"],
        }
        added |= AttributeEffects.none().to_arrays(f"{side}.attributes.")
        added |= Interactions.none(n_rows).to_arrays(f"{side}.interactions.")
        added |= Paths.none(n_rows).to_arrays(f"{side}.drift.")
        added |= Paths.none(1).to_arrays(f"{side}.experience.")
    return arrays | {name: np.asarray(values) for name, values in added.items()}
