"""Every figure and picture of a window, computed from its score table or its pairs."""

from aucsketch.figures.bands import Band, score_bands
from aucsketch.figures.binary import auc_and_variance, binary_figures
from aucsketch.figures.catalogue import FIGURES, Figure
from aucsketch.figures.champion import CHAMPION_FIGURES, champion_figures
from aucsketch.figures.histograms import CalibrationBin, Histogram, calibration_bins, histogram
from aucsketch.figures.multiclass import multiclass_figures
from aucsketch.figures.options import Options, Scorecard
from aucsketch.figures.thinning import Curves, PrecisionRecallCurve, RocCurve, curves

__all__ = [
    "CHAMPION_FIGURES",
    "FIGURES",
    "Band",
    "CalibrationBin",
    "Curves",
    "Figure",
    "Histogram",
    "Options",
    "PrecisionRecallCurve",
    "RocCurve",
    "Scorecard",
    "auc_and_variance",
    "binary_figures",
    "calibration_bins",
    "champion_figures",
    "curves",
    "histogram",
    "multiclass_figures",
    "score_bands",
]
