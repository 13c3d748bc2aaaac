from . import account as account, palette as palette, reports as reports, tables as tables
from .comparison import Comparison as Comparison, compare as compare
from .conclusions import findings as findings, setup as setup
from .features import FeatureMap as FeatureMap, Mosaic as Mosaic, Statistics as Statistics
from .inputs import first_source as first_source, sample_of as sample_of
from .peers import export_distance as export_distance, has_onnx_runtime as has_onnx_runtime
from .predicting import run_sample as run_sample, run_sources as run_sources
from .profile import Profile as Profile
from .reports import (
    charts as charts,
    read_report as read_report,
    write_report as write_report,
    write_trace as write_trace,
)
from .reports.charts import (
    CHART as CHART,
    PROFILE_CHARTS as PROFILE_CHARTS,
    draw_comparison as draw_comparison,
    draw_errors as draw_errors,
    write_chart as write_chart,
)
from .roofline import roofline_of as roofline_of
from .summary import layers_table as layers_table
from .tables import (
    Cell as Cell,
    Column as Column,
    Table as Table,
    comparison_table as comparison_table,
    memory_table as memory_table,
    steps_table as steps_table,
    wins_table as wins_table,
    work_groups as work_groups,
)
from .timeline import LANES as LANES, Block as Block, blocks as blocks
from .trial import Trial as Trial, try_kernel as try_kernel
from .verdict import ERROR_FLOOR as ERROR_FLOOR, Verdict as Verdict
