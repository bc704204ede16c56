from . import inspection as inspection
from . import reference as reference
from .classifier import AMPClassifier as AMPClassifier
from .errors import DivergenceError as DivergenceError
from .estimators import AMPRegressor as AMPRegressor
from .io.models import load as load
from .io.models import save as save
from .priors import Heredity as Heredity
from .priors import Laplace as Laplace
from .priors import Markov as Markov
from .priors import ScaleMixture as ScaleMixture
from .priors import SoftThreshold as SoftThreshold
from .priors import SpikeSlab as SpikeSlab
from .study import Study as Study
from .study import compare as compare
from .theory import state_evolution as state_evolution

__version__: str
