from . import exports as exports
from .accuracy import Confusion as Confusion, FolderClasses as FolderClasses, confusion as confusion
from .exports import (
    ANNOTATED as ANNOTATED,
    Export as Export,
    Job as Job,
    PictureFolder as PictureFolder,
    TensorArchive as TensorArchive,
    save_picture as save_picture,
    save_tensor as save_tensor,
)
from .exports.archive import ARCHIVE as ARCHIVE, TENSOR as TENSOR
from .exports.base import originals as originals, unsuited as unsuited
from .figures import Figure as Figure, Outline as Outline
from .heads import (
    class_count as class_count,
    controls as controls,
    fitting_heads as fitting_heads,
    gives as gives,
    head_settings as head_settings,
)
from .maps import Drawing as Drawing, draw_planes as draw_planes, planes_of as planes_of
from .parts import (
    Box as Box,
    Boxes as Boxes,
    Classes as Classes,
    Finding as Finding,
    Part as Part,
    Picture as Picture,
    Selection as Selection,
)
from .pictures import read_picture as read_picture, read_thumbnail as read_thumbnail
from .preprocess import as_seen as as_seen
from .results import FLOOR as FLOOR, Result as Result
from .samples import (
    Sample as Sample,
    estimate_count as estimate_count,
    load_sample as load_sample,
    picture_sample as picture_sample,
    stream_samples as stream_samples,
    takes_pixels as takes_pixels,
)
from .sources import (
    PICTURES as PICTURES,
    TENSORS as TENSORS,
    VIDEOS as VIDEOS,
    Source as Source,
    find_sources as find_sources,
)
from .video import Video as Video
