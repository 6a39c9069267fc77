"""The one-against-one support vector machine that the subsystems share."""

from voxage.subsystems.svm.fitting import Scaling, fit_svm
from voxage.subsystems.svm.scorer import LINEAR, Kernel, Svm

__all__ = ["LINEAR", "Kernel", "Scaling", "Svm", "fit_svm"]
