from . import palette as palette, reports as reports, tables as tables
from .advice import Advice as Advice, advise as advise, outcome as outcome
from .against import Agreement as Agreement, verify_against as verify_against
from .comparison import Comparison as Comparison, compare as compare
from .conclusions import findings as findings, setup as setup, setup_changes as setup_changes
from .deciding import (
    classes_table as classes_table,
    decision as decision,
    decision_table as decision_table,
    scope_facts as scope_facts,
    score_sentences as score_sentences,
    variant_name as variant_name,
    variant_names as variant_names,
)
from .diagram.colouring import Colouring as Colouring, Measure as Measure, colouring as colouring
from .diagram.facts import block_facts as block_facts, layer_facts as layer_facts
from .diagram.layout import (
    FONT_PX as FONT_PX,
    LINE as LINE,
    PAD as PAD,
    Box as Box,
    Diagram as Diagram,
    Wire as Wire,
    lay_out as lay_out,
)
from .diagram.svg import GRAPH as GRAPH, write_graph as write_graph
from .evaluation import (
    Evaluation as Evaluation,
    Scored as Scored,
    check_dataset as check_dataset,
    scoring as scoring,
    timed as timed,
)
from .features import FeatureMap as FeatureMap, Mosaic as Mosaic, Statistics as Statistics
from .grouping import Group as Group, Tree as Tree, tree_of as tree_of
from .inputs import Given as Given, first_source as first_source, sample_of as sample_of
from .oracles import RUNTIMES as RUNTIMES
from .peers import export_distance as export_distance, has_onnx_runtime as has_onnx_runtime
from .predicting import (
    run_sample as run_sample,
    run_sources as run_sources,
    sample_results as sample_results,
)
from .presets import (
    Candidate as Candidate,
    presets_table as presets_table,
    presets_verdict as presets_verdict,
    try_presets as try_presets,
)
from .profile import QUANTISE as QUANTISE, Change as Change, Profile as Profile, Tried as Tried
from .quantising import (
    Quantisation as Quantisation,
    can_quantise as can_quantise,
    quantise as quantise,
)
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
from .reports.data import as_json as as_json
from .reports.page import Evidence as Evidence
from .roofline import roofline_of as roofline_of
from .summary import integers_sentence as integers_sentence, layers_table as layers_table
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
from .trying import (
    MOST_INPUTS as MOST_INPUTS,
    try_change as try_change,
    try_quantised as try_quantised,
    try_tuning as try_tuning,
)
from .verdict import ERROR_FLOOR as ERROR_FLOOR, Verdict as Verdict
