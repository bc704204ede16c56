"""Where a page gets its numbers: study files, run in full or shrunk, with their runs cached."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from polyamp.bases.monomial import MonomialBasis
from polyamp.study import Study, compare
from polyamp.study.validation import Settings

_QUICK_FEATURES, _QUICK_REALIZATIONS, _QUICK_DRAWS = 12, 2, 100
_QUICK_AUTO_DEGREE_FEATURES = 3  # the search reaches high degrees, which have many terms
_QUICK_EXTRA_ROWS = 10  # the baselines need two rows in each of five folds


@dataclass
class StudyLoader:
    """The study files in ``models``. ``used_names`` names those that were read."""

    models: Path
    cells: Path
    quick: bool = False
    jobs: int | None = None
    progress: bool = True
    used_names: list[str] = field(default_factory=list)

    def load_study(self, name: str) -> Study:
        """A comparison, as it will be run."""
        study = Study.from_file(self._record_path(name))
        return _shrink_study(study) if self.quick else study

    def run_study(self, name: str) -> xr.Dataset:
        """Run a comparison, or what is left of it."""
        study = self.load_study(name)
        self.cells.mkdir(exist_ok=True)
        (self.cells / ".gitignore").write_text("*\n")
        return compare(study, cache=self.cells, jobs=self.jobs, progress=self.progress)

    def load_settings[T: Settings](self, name: str, kind: type[T]) -> T:
        """A study that is not a comparison. Its ``[quick]`` table overrides keys in quick runs."""
        path = self._record_path(name)
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            overrides = values.pop("quick", {})
            return kind(**(values | dict(overrides) if self.quick else values))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def _record_path(self, name: str) -> Path:
        if name not in self.used_names:
            self.used_names.append(name)
        return self.models / f"{name}.toml"


def _shrink_study(study: Study) -> Study:
    """The study with few features, the same rows per term, short sweeps and short chains."""
    changes: dict[str, Any] = {
        key: values if len(values) <= 3 else [values[0], values[-1]]
        for key, values in study.settings.items()
        if isinstance(values, list)
    }
    if isinstance(study.n_features, list):
        changes["n_features"] = [_QUICK_FEATURES // 2, _QUICK_FEATURES]
    elif study.n_features > _QUICK_FEATURES:
        changes["n_features"] = _QUICK_FEATURES
        if not study.measurement_rate:
            small, full = (
                MonomialBasis(count, 1 if study.degree == 1 else 2).term_count + 1
                for count in (_QUICK_FEATURES, study.n_features)
            )
            fraction = small / full
            rows = np.multiply(changes.get("n_samples", study.n_samples), fraction)
            changes["n_samples"] = np.ceil(rows + _QUICK_EXTRA_ROWS).astype(int)
    if study.degree == "auto":
        changes["n_features"] = _QUICK_AUTO_DEGREE_FEATURES
    short = {"draws": _QUICK_DRAWS, "tune": _QUICK_DRAWS, "chains": 2}
    changes["estimators"] = [
        m.replace(**short) if m.name == "mcmc" else m for m in study.estimators
    ]
    return study.replace(realizations=min(study.realizations, _QUICK_REALIZATIONS), **changes)
