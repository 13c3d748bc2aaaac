from . import charts as charts, palette as palette, tables as tables
from .advice import (
    Advice as Advice,
    advise as advise,
    outcome as outcome,
    outcome_sentences as outcome_sentences,
)
from .charts import (
    CHART as CHART,
    PROFILE_CHARTS as PROFILE_CHARTS,
    draw_comparison as draw_comparison,
    draw_errors as draw_errors,
    write_chart as write_chart,
)
from .conclusions import findings as findings, setup as setup, setup_changes as setup_changes
from .data import read_report as read_report
from .diagram.colouring import (
    Colouring as Colouring,
    colouring as colouring,
    colouring_of_differences as colouring_of_differences,
)
from .diagram.facts import block_facts as block_facts, layer_facts as layer_facts
from .diagram.layout import lay_out as lay_out
from .diagram.parts import (
    BADGE_COLOUR as BADGE_COLOUR,
    FONT_PX as FONT_PX,
    LINE_HEIGHT as LINE_HEIGHT,
    PADDING as PADDING,
    SMALL_FONT_PX as SMALL_FONT_PX,
    Box as Box,
    Diagram as Diagram,
    Label as Label,
    Line as Line,
    Wire as Wire,
)
from .diagram.stages import MAX_BOXES as MAX_BOXES, in_stages as in_stages
from .diagram.svg import GRAPH as GRAPH, write_graph as write_graph
from .error_analysis.changes import (
    ImageChange as ImageChange,
    ScoreChanges as ScoreChanges,
    changes_between as changes_between,
)
from .error_analysis.conclusions import (
    error_sentences as error_sentences,
    mistakes_table as mistakes_table,
    slices_sentence as slices_sentence,
    slices_table as slices_table,
    suspects_table as suspects_table,
    thresholds_sentence as thresholds_sentence,
)
from .error_analysis.page import explained_mistakes as explained_mistakes
from .gate import (
    Limits as Limits,
    comparison_record as comparison_record,
    score_failures as score_failures,
)
from .key_figures import (
    latency_figure as latency_figure,
    profile_figures as profile_figures,
    tried_figures as tried_figures,
)
from .page import Evidence as Evidence
from .pipelines import growth_table as growth_table, stages_table as stages_table
from .scores import (
    classes_table as classes_table,
    scope_facts as scope_facts,
    score_figures as score_figures,
    score_sentences as score_sentences,
)
from .selection import decision as decision, decision_table as decision_table
from .summary import integers_sentence as integers_sentence, layers_table as layers_table
from .tables import (
    comparison_table as comparison_table,
    headroom_table as headroom_table,
    kernels_table as kernels_table,
    memory_table as memory_table,
    work_groups as work_groups,
)
from .timeline import LANES as LANES, Block as Block, blocks as blocks
from .trace import TRACE as TRACE, write_trace as write_trace
from .writing import REPORT as REPORT, is_page as is_page, write_report as write_report
