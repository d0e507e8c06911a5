"""Training with shared negatives and sparse updates, for any PyKEEN model. Importing this registers the parts."""

import pykeen.datasets  # noqa: F401  # loads our entry point before any of PyKEEN's other packages is half built
from class_resolver.contrib.torch import lr_scheduler_resolver, optimizer_resolver
from pykeen.losses import loss_resolver
from pykeen.lr_schedulers import lr_schedulers_hpo_defaults
from pykeen.optimizers import optimizers_hpo_defaults
from pykeen.sampling import negative_sampler_resolver
from pykeen.stoppers import stopper_resolver
from pykeen.training import training_loop_resolver

from pykeen_ate.training.loop import SharedNegativesTrainingLoop
from pykeen_ate.training.loss import SampledSoftmaxLoss
from pykeen_ate.training.mention_sampler import MentionNegativeSampler
from pykeen_ate.training.optimizer import AdagradAdam
from pykeen_ate.training.sampler import SharedNegativeSampler
from pykeen_ate.training.scheduler import CosineDecayLR
from pykeen_ate.training.stopper import LossEarlyStopper, SampledEarlyStopper

__all__ = [
    "AdagradAdam",
    "CosineDecayLR",
    "LossEarlyStopper",
    "MentionNegativeSampler",
    "SampledEarlyStopper",
    "SampledSoftmaxLoss",
    "SharedNegativeSampler",
    "SharedNegativesTrainingLoop",
]

training_loop_resolver.register(SharedNegativesTrainingLoop)
negative_sampler_resolver.register(SharedNegativeSampler)
negative_sampler_resolver.register(MentionNegativeSampler)
loss_resolver.register(SampledSoftmaxLoss)
optimizer_resolver.register(AdagradAdam)
optimizers_hpo_defaults[AdagradAdam] = AdagradAdam.hpo_default  # type: ignore[index]
lr_scheduler_resolver.register(CosineDecayLR)
lr_schedulers_hpo_defaults[CosineDecayLR] = {}  # type: ignore[index]
stopper_resolver.register(LossEarlyStopper)
stopper_resolver.register(SampledEarlyStopper)
