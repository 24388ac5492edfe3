# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The figures of a table without weights, in compiled loops. `binary.py` has the plain twin of each function.

On a small table nearly all of numpy's time goes to its calls, and a scrape may have tens of thousands of tables.
"""

from libc.math cimport exp, fabs, log, pow, sqrt

from aucsketch.figures import delong

cdef double TAIL = delong.TAIL, Z = delong.Z
cdef double CLIP = 2.0**-52
cdef double SMALLEST_PRODUCT = 1e-280  # One more clipped factor cannot underflow.

cdef enum:
    BINS = 10
    MANY_ROWS = 50_000  # For more than these, other threads may run meanwhile.

ctypedef const double[:] Column

# The positives among the highest scores, up to a number of pairs.
cdef struct Top:
    double limit, caught

cdef struct Ranks:
    double won, lost, won_squares, lost_squares, precisions, largest_gap, partial_limit, partial_area
    Top decile, alerts

cdef struct Errors:
    double squares, log_likelihood, gaps


def rank_figures(table, options):
    """The table holds both classes, and fewer than 2**52 comparisons, so that sums of half counts are exact."""
    cdef Column positive = table.positive, negative = table.negative
    cdef double positives = table.positives, negatives = table.negatives, max_fpr = options.max_fpr
    cdef Ranks sums = Ranks(0, 0, 0, 0, 0, 0, max_fpr * negatives, 0, Top(0, 0), Top(0, 0))
    sums.decile.limit = 0.1 * (positives + negatives)
    sums.alerts.limit = <double>options.alert_rate * (positives + negatives)
    if positive.shape[0] != negative.shape[0]:
        raise ValueError("the table's columns differ in length")
    if positive.shape[0] > MANY_ROWS:
        with nogil:
            add_ranks(&sums, positive, negative, positives, negatives)
    else:
        add_ranks(&sums, positive, negative, positives, negatives)

    cdef double auc = sums.won / (sums.won + sums.lost), chance = max_fpr / 2
    cdef double mean_tpr = min(sums.partial_area / sums.partial_limit / positives, 1.0)
    found = {"auc": auc, "gini": 2 * auc - 1}
    if min(positives, negatives) > 1:
        add_interval(found, &sums, auc, positives, negatives)
    found["average_precision"] = min(sums.precisions / positives, 1.0)
    found["ks"] = min(sums.largest_gap / (positives * negatives), 1.0)
    found["partial_auc"] = 0.5 * (1 + (mean_tpr - chance) / (1 - chance))
    found["partial_auc_raw"] = mean_tpr * max_fpr
    found["lift_top_decile"] = 10 * min(sums.decile.caught / positives, 1.0)
    found["recall_at_alert_rate"] = min(sums.alerts.caught / positives, 1.0)
    found["precision_at_alert_rate"] = min(sums.alerts.caught / sums.alerts.limit, 1.0)
    return found


cdef void add_ranks(Ranks *sums, Column positive, Column negative, double positives, double negatives) noexcept nogil:
    """Lower a threshold through the rows. `hits` and `alarms` count the positives and the negatives above the row."""
    cdef double up, down, width, hits = 0, alarms = 0
    cdef Py_ssize_t row
    for row in range(positive.shape[0] - 1, -1, -1):
        up, down = positive[row], negative[row]
        sums.won += down * (hits + up / 2)
        add_to_top(&sums.decile, up, down, hits, alarms)
        add_to_top(&sums.alerts, up, down, hits, alarms)
        if alarms + down <= sums.partial_limit:
            sums.partial_area += down * (hits + up / 2)
        elif alarms <= sums.partial_limit:
            width = sums.partial_limit - alarms
            sums.partial_area += width * (hits + up - up * (1 - 0.5 * width / down))
        hits += up
        alarms += down
        sums.precisions += up * (hits / max(hits + alarms, 1.0))
        sums.largest_gap = max(sums.largest_gap, fabs(hits * negatives - alarms * positives))
    sums.lost = positives * negatives - sums.won

    # DeLong's squares, in a pass of their own: taken about the known means, they cannot cancel.
    cdef double won_mean = sums.won / negatives, lost_mean = sums.lost / positives, won_by, lost_by
    hits = alarms = 0
    for row in range(positive.shape[0] - 1, -1, -1):
        up, down = positive[row], negative[row]
        won_by, lost_by = hits + up / 2 - won_mean, alarms + down / 2 - lost_mean
        sums.won_squares += down * won_by * won_by
        sums.lost_squares += up * lost_by * lost_by
        hits += up
        alarms += down


cdef inline void add_to_top(Top *top, double up, double down, double hits, double alarms) noexcept nogil:
    if hits + alarms + up + down <= top.limit:
        top.caught = hits + up
    elif hits + alarms <= top.limit:
        top.caught += (top.limit - (hits + alarms)) * up / (up + down)


cdef int add_interval(dict found, Ranks *sums, double auc, double positives, double negatives) except -1:
    cdef double comparisons = positives * negatives, ratio, alike
    cdef double error = sqrt(
        sums.lost_squares / (comparisons * comparisons) * positives / (positives - 1)
        + sums.won_squares / (comparisons * comparisons) * negatives / (negatives - 1)
    )
    found["auc_stderr"] = error
    if error:
        ratio = exp(Z * error * (comparisons * comparisons) / (sums.won * sums.lost))
        found["auc_lower"] = sums.won / (sums.won + sums.lost * ratio)
        found["auc_upper"] = sums.won / (sums.won + sums.lost / ratio)
    else:
        alike = pow(TAIL, 1 / min(positives, negatives))
        found["auc_lower"] = auc * alike
        found["auc_upper"] = 1 - (1 - auc) * alike
    return 0


def probability_figures(table, bint flipped):
    """The scores are probabilities, negated if `flipped`."""
    cdef Column score = table.score, positive = table.positive, negative = table.negative
    cdef double pairs = table.positives + table.negatives
    cdef Errors sums
    if not score.shape[0] == positive.shape[0] == negative.shape[0]:
        raise ValueError("the table's columns differ in length")
    if score.shape[0] > MANY_ROWS:
        with nogil:
            sums = errors(score, positive, negative, flipped)
    else:
        sums = errors(score, positive, negative, flipped)
    return {
        "brier": sums.squares / pairs,
        "log_loss": -sums.log_likelihood / pairs,
        "calibration_error": sums.gaps / pairs,
    }


cdef Errors errors(Column score, Column positive, Column negative, bint flipped) noexcept nogil:
    cdef Errors sums = Errors(0, 0, 0)
    cdef double up, down, yes, no, gap = 0, product = 1
    cdef int bin = 1
    cdef Py_ssize_t row
    for row in range(score.shape[0]):
        up, down = positive[row], negative[row]
        yes = 1 + score[row] if flipped else score[row]
        no = -score[row] if flipped else 1 - score[row]
        while bin < BINS and yes > bin * (1.0 / BINS):
            sums.gaps += fabs(gap)
            gap, bin = 0, bin + 1
        gap += down * yes - up * no
        sums.squares += down * yes * yes + up * no * no
        if up + down == 1:
            # Multiplying first saves nearly all the logarithms.
            product *= clipped(up * yes + down * no)
            if product < SMALLEST_PRODUCT:
                sums.log_likelihood += log(product)
                product = 1
        else:
            sums.log_likelihood += up * log(clipped(yes)) + down * log(clipped(no))
    sums.log_likelihood += log(product)
    sums.gaps += fabs(gap)
    return sums


cdef inline double clipped(double chance) noexcept nogil:
    return min(max(chance, CLIP), 1 - CLIP)
