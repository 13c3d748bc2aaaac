from . import exports as exports
from .accuracy import (
    FolderClasses as FolderClasses,
    confusion as confusion,
    labels_offer as labels_offer,
)
from .agreement import compare_answers as compare_answers
from .datasets.dataset import Dataset as Dataset, Truth as Truth
from .datasets.finding import ImagesNotFound as ImagesNotFound, read_dataset as read_dataset
from .datasets.subsets import SubsetError as SubsetError
from .display.figures import (
    OPACITY as OPACITY,
    Area as Area,
    Figure as Figure,
    Legend as Legend,
    Outline as Outline,
    Raster as Raster,
    Scale as Scale,
    Skeleton as Skeleton,
    place_caption as place_caption,
    title_with_legend as title_with_legend,
)
from .display.planes import Drawing as Drawing, draw_planes as draw_planes, planes_of as planes_of
from .exports import (
    Export as Export,
    ImageFolder as ImageFolder,
    Job as Job,
    TensorArchive as TensorArchive,
    save_image as save_image,
    save_tensor as save_tensor,
)
from .exports.archive import ARCHIVE as ARCHIVE, TENSOR as TENSOR
from .exports.base import originals as originals, unsuited as unsuited
from .exports.drawing import annotate as annotate
from .exports.images import check_output_images as check_output_images
from .exports.mistakes import (
    check_mistakes_folder as check_mistakes_folder,
    mistake_figures as mistake_figures,
    mistake_thumbnail as mistake_thumbnail,
    save_mistakes as save_mistakes,
)
from .exports.movie import MOVIE as MOVIE, Movie as Movie
from .heads import (
    class_count as class_count,
    controls as controls,
    fitting_heads as fitting_heads,
    head_settings as head_settings,
    is_heavy as is_heavy,
    predicted_parts as predicted_parts,
)
from .inputs.grouping import group_sources as group_sources
from .inputs.images import read_image as read_image, read_thumbnail as read_thumbnail
from .inputs.live import Feed as Feed
from .inputs.samples import (
    Sample as Sample,
    estimate_count as estimate_count,
    image_sample as image_sample,
    load_sample as load_sample,
    stream_samples as stream_samples,
    takes_pixels as takes_pixels,
)
from .inputs.sources import (
    IMAGE_SUFFIXES as IMAGE_SUFFIXES,
    TENSOR_SUFFIXES as TENSOR_SUFFIXES,
    VIDEO_SUFFIXES as VIDEO_SUFFIXES,
    Kind as Kind,
    Source as Source,
    find_sources as find_sources,
)
from .inputs.video import Video as Video
from .known_labels import BUILT_IN as BUILT_IN
from .metrics.choosing import truth_wanted as truth_wanted
from .metrics.confusion import Confusion as Confusion, is_stand_in as is_stand_in
from .metrics.errors.analysis import Analysis as Analysis, Slice as Slice
from .metrics.errors.mistakes import Mistake as Mistake
from .metrics.errors.thresholds import with_best_thresholds as with_best_thresholds
from .metrics.score import METRICS as METRICS, Score as Score
from .parts import (
    Box as Box,
    Boxes as Boxes,
    Classes as Classes,
    Embedding as Embedding,
    Finding as Finding,
    Tracks as Tracks,
)
from .parts.base import (
    label_of as label_of,
    named_classes as named_classes,
    own_thresholds as own_thresholds,
)
from .preprocessing.fitting import as_rgb as as_rgb
from .preprocessing.presets import PRESETS as PRESETS
from .results import FLOOR as FLOOR, Result as Result
from .selecting import selection_for as selection_for
from .stages.conventions import alignments as alignments
from .stages.final import final_answers as final_answers
from .stages.part import CropResult as CropResult, NextStage as NextStage
from .tiling.grid import Grid as Grid, run_count as run_count
from .tracking.tracker import Tracker as Tracker, sequence_of as sequence_of
from .videos.frames import Frames as Frames
from .videos.spool import SpoolFile as SpoolFile
from .videos.timeline import Timeline as Timeline, VideoSummary as VideoSummary
from .videos.totals import ClassTotal as ClassTotal, Totals as Totals, countable as countable
