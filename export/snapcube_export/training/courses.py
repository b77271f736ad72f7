"""Which course trains which network."""

from snapcube_export.networks.base import Network
from snapcube_export.networks.colourist import Colourist
from snapcube_export.networks.multiresolution import Multiresolution
from snapcube_export.networks.patch_denoiser import PatchDenoiser
from snapcube_export.networks.refiner import Refiner
from snapcube_export.networks.unrolled import Unrolled
from snapcube_export.training.colourist import ColouristCourse
from snapcube_export.training.course import Course
from snapcube_export.training.feedforward import MultiresolutionCourse, RefinerCourse
from snapcube_export.training.patch_diffusion import PatchDiffusionCourse
from snapcube_export.training.unrolled import UnrolledCourse

COURSES: dict[type[Network], type[Course]] = {
    Refiner: RefinerCourse,
    Multiresolution: MultiresolutionCourse,
    PatchDenoiser: PatchDiffusionCourse,
    Unrolled: UnrolledCourse,
    Colourist: ColouristCourse,
}
