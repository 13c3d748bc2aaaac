from .analysis.features import feature_map as feature_map
from .analysis.measure import profile as profile
from .analysis.reports import write_report as write_report
from .analysis.verification import verify as verify
from .errors import Error as Error
from .formats.definition import save_definition as save_definition
from .formats.loading import load as load
from .runtime.compiling import compile as compile

__version__: str
