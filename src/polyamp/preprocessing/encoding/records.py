"""How a table's columns became a model's features. It is saved with the model."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from polyamp.preprocessing.encoding.text import make_unique_names
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class Column:
    """One column of the training table.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "text"}
        A date counts days since 1970-01-01. True and false are the numbers 1 and 0.
    unit : str
        What was written beside each number, such as ``kg`` or ``%``.
    date_format : str
        The format that the dates had.
    levels : tuple of str
        The categories of a text column. The empty string stands for an empty cell.
    pooled : bool
        Whether all other categories share one more level.
    """

    schema = RecordSchema("Column", "name", "kind", "unit", "date_format", "levels", "pooled")

    name: str
    kind: Literal["number", "date", "text"] = "number"
    unit: str = ""
    date_format: str = ""
    levels: tuple[str, ...] = ()
    pooled: bool = False

    @property
    def features(self) -> list[str]:
        """The features' names. Each level has an indicator, but of two only the second does."""
        if self.kind != "text":
            return [self.name]
        levels = [*self.levels, *["(other)"] * self.pooled]
        return [f"{self.name}={level}" for level in levels[len(levels) == 2 :]]


@dataclass(frozen=True)
class Encoding:
    """The columns that a model reads, in the order of its features.

    Attributes
    ----------
    columns : tuple of Column
    target : str
    missing : tuple of str
        The cell values that the user declared to mean "missing".
    input_names : tuple of str
        All columns of the training data frame, used or not. Empty for a table file.
    notes : tuple of str
        Sentences on what was converted or left out of that frame.
    exposure, weight : str
        The names of a table file's columns of exposures and row weights, if it had them.
    """

    schema = RecordSchema(
        "Encoding", "columns", "target", "missing", "input_names", "notes", "exposure", "weight"
    )

    columns: tuple[Column, ...]
    target: str = ""
    missing: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    exposure: str = ""
    weight: str = ""

    @property
    def feature_names(self) -> list[str]:
        """The features' names, all different."""
        return make_unique_names(name for column in self.columns for name in column.features)

    @property
    def feature_slices(self) -> dict[str, slice]:
        """The positions of each column's features, by its name."""
        ends = accumulate((len(column.features) for column in self.columns), initial=0)
        return {c.name: slice(*pair) for c, pair in zip(self.columns, pairwise(ends), strict=True)}
