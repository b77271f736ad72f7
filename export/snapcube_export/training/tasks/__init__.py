"""Which examples and which loss train each network."""

from snapcube_export.baselines.multiresolution import Multiresolution
from snapcube_export.baselines.patch_denoiser import PatchDenoiser
from snapcube_export.networks.base import Network
from snapcube_export.networks.colour_prior import ColourPrior
from snapcube_export.networks.conditional_denoiser import ConditionalDenoiser
from snapcube_export.networks.demosaicker import Demosaicker
from snapcube_export.networks.filter_refiner import FilterRefiner
from snapcube_export.networks.recurrent import Recurrent
from snapcube_export.networks.refiner import Refiner
from snapcube_export.networks.unrolled import Unrolled
from snapcube_export.training.tasks.any_filters import AnyFiltersTask
from snapcube_export.training.tasks.base import Task
from snapcube_export.training.tasks.baselines import MultiresolutionTask, PatchDiffusionTask
from snapcube_export.training.tasks.colour_prior import ColourPriorTask
from snapcube_export.training.tasks.demosaicker import DemosaickerTask
from snapcube_export.training.tasks.denoiser import DenoiserTask
from snapcube_export.training.tasks.recurrent import RecurrentTask
from snapcube_export.training.tasks.refiner import RefinerTask
from snapcube_export.training.tasks.unrolled import UnrolledTask

TASKS: dict[type[Network], type[Task]] = {
    Refiner: RefinerTask,
    Demosaicker: DemosaickerTask,
    FilterRefiner: AnyFiltersTask,
    Recurrent: RecurrentTask,
    ConditionalDenoiser: DenoiserTask,
    Multiresolution: MultiresolutionTask,
    PatchDenoiser: PatchDiffusionTask,
    Unrolled: UnrolledTask,
    ColourPrior: ColourPriorTask,
}
