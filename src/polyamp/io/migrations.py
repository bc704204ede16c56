"""Records of earlier format versions, rewritten for the current one.

A key that a version merely adds needs no step here: its field's default stands for older files.
"""

from typing import Any


def migrate_record(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Update the JSON record of a model file in place, and return it."""
    if version < 2:
        # A refit, and the reference, must count the rows as this fit did.
        record["params"]["value"]["weight_type"] = "frequency"
        fit = record["fit"]["value"]
        noise = {"variance": fit.pop("noise_variance"), "df": fit.pop("noise_df")}
        fit["likelihood"] = {"type": "StudentT", "value": noise}
        if noise["df"] == {"type": "float", "value": "inf"}:
            fit["likelihood"] = {"type": "Gaussian", "value": {"variance": noise["variance"]}}
    return record
