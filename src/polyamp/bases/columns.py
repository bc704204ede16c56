"""The columns of a design matrix as they are, in groups that the user names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from polyamp.bases.monomial import MonomialBasis
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class ColumnBasis(MonomialBasis):
    """One term for each column of the design matrix.

    Parameters
    ----------
    groups : sequence of str, keyword-only
        The name of each column's group. A group shares one prior.
    """

    schema = RecordSchema("ColumnBasis", "n_features", "groups")

    degree: int = field(default=1, init=False, repr=False)
    interaction_only: bool = field(default=False, init=False, repr=False)
    level_groups: tuple[str, ...] = field(default=(), init=False, repr=False)
    groups: Sequence[str] = field(kw_only=True, repr=False)

    def __post_init__(self) -> None:
        names = tuple(map(str, self.groups))
        if isinstance(self.groups, str) or not names or {"", "intercept"} & set(names):
            raise ValueError("groups must give each column a name other than '' and 'intercept'.")
        object.__setattr__(self, "groups", names)
        object.__setattr__(self, "level_groups", names)
        object.__setattr__(self, "n_features", len(names))

    def for_features(self, names: Sequence[str]) -> Self:
        """Raises unless there is a group for each of ``names``."""
        if len(names) != len(self.groups):
            raise ValueError(f"groups has {len(self.groups)} names, and X {len(names)} columns.")
        return self

    @property
    def has_uncorrelated_terms(self) -> bool:
        return True
