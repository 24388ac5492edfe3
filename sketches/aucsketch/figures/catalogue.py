"""The one list of per-window figures, in the order in which people are shown them."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Figure:
    key: str
    help: str
    gauge: bool = True
    """False for a figure that only the report holds."""


FIGURES: Mapping[str, Figure] = {
    figure.key: figure
    for figure in (
        Figure("positives", "Positive pairs in the window, whatever their weights."),
        Figure("negatives", "Negative pairs in the window, whatever their weights."),
        Figure("prevalence", "Share of the window that is positive."),
        Figure("truncated", "1 while pairs have left this time window early because of limits.window_pairs, else 0."),
        Figure("newest_prediction_timestamp_seconds", "Unix time of the newest prediction in the window."),
        Figure("auc", "Area under the ROC curve, ties counting half. Multiclass: mean of each class against the rest."),
        Figure("gini", "Gini coefficient: 2 x AUC - 1."),
        Figure("reference_auc", "The AUC that the window is compared with."),
        Figure("auc_drift", "AUC minus the reference AUC; negative is worse."),
        Figure("gini_drift", "Gini minus the reference Gini; negative is worse."),
        Figure(
            "auc_at_mix", "The AUC expected of the window's own scores, if they mean what they did in the reference."
        ),
        Figure("auc_stderr", "DeLong standard error of the AUC."),
        Figure("auc_lower", "Lower end of the 95% confidence interval of the AUC."),
        Figure("auc_upper", "Upper end of the 95% confidence interval of the AUC."),
        Figure("average_precision", "Area under the precision-recall curve, as a step sum."),
        Figure("ks", "Kolmogorov-Smirnov statistic: the largest absolute gap between TPR and FPR."),
        Figure("partial_auc", "Area under the ROC curve up to max_fpr, scaled so that chance is 0.5 and perfect is 1."),
        Figure("partial_auc_raw", "Area under the ROC curve up to max_fpr, unscaled.", gauge=False),
        # As a metric's name, `promtool check metrics` would refuse it for an abbreviation of hours.
        Figure("h_measure", "Hand's H-measure with Beta(2, 2) costs: 0 is guessing, 1 is perfect.", gauge=False),
        Figure("lift_top_decile", "Share of positives in the top tenth of the scores, divided by the prevalence."),
        Figure("recall_at_alert_rate", "Share of positives that are among the top alert_rate of the scores."),
        Figure("precision_at_alert_rate", "Share of the top alert_rate of the scores that is positive."),
        Figure("brier", "Mean squared error of the scores as probabilities; lower is better."),
        Figure("log_loss", "Mean negative log likelihood of the scores as probabilities; lower is better."),
        Figure("calibration_error", "Mean absolute gap between predicted and observed rates over ten score bins."),
        Figure("tpr", "Share of positives that the threshold calls positive (recall)."),
        Figure("fpr", "Share of negatives that the threshold calls positive."),
        Figure("precision", "Share of the pairs that the threshold calls positive that are positive."),
        Figure("champion_auc_difference", "AUC minus the champion's AUC on shared ids; positive is better."),
        Figure("champion_difference_lower", "Lower end of the 95% interval of the AUC difference from the champion."),
        Figure("champion_difference_upper", "Upper end of the 95% interval of the AUC difference from the champion."),
        Figure("champion_p_value", "Two-sided p-value of the paired DeLong test against the champion."),
        Figure("champion_shared_ids", "Ids that this window and the champion's both hold with the same label."),
        Figure("challenger_recall_at_alert_rate", "This version's recall at alert_rate, on shared ids.", gauge=False),
        Figure("champion_recall_at_alert_rate", "The champion's recall at alert_rate, on shared ids.", gauge=False),
        Figure("challenger_precision_at_alert_rate", "This version's precision there, on shared ids.", gauge=False),
        Figure("champion_precision_at_alert_rate", "The champion's precision there, on shared ids.", gauge=False),
        Figure("auc_weighted", "Multiclass: mean AUC of each class against the rest, weighted by class size."),
        Figure("auc_micro", "Multiclass: AUC of the scores of all classes taken together."),
        Figure("auc_ovo", "Multiclass: mean AUC of each class against each other class (Hand and Till)."),
        Figure("missing_classes", "Multiclass: classes that have no pair in the window."),
        Figure("calibration_ratio", "Mean predicted probability divided by the observed rate; 1 is right."),
        Figure("grouped_auc", "Mean AUC within each value of the group field, weighted by its number of pairs."),
    )
}
