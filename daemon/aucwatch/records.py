"""Every stored record: its class, and the names that its fields are stored under.

`stored=attribute` marks a field whose attribute has another name, so renaming one in memory changes no byte.
A record in brackets is an array, in that order. A new field comes last, and needs a default.
Any other change to a stored name or type needs a new format and a migration.
"""

COMMANDS = {
    "Ingest": "ingest",
    "Tick": "tick",
    "Configure": "configure",
    "Forget": "forget",
    "ClearSignals": "clear_signals",
    "SetReference": "set_reference",
    "TakeOver": "take_over",
}
"""The `type` of each record in the journal."""

RECORDS = {
    # Table journal.
    "Ingest": "clock batch rejected repeated features bins",
    "Tick": "clock look portion",
    "ClearSignals": "model now",
    "Configure": "now settings reference_files",
    "Forget": "models version",
    "SetReference": "model pairs now",
    "TakeOver": "clock rebuilt references",
    "Clock": "now started horizon=watermark caught_up replaying logged",
    "Batch": "line model version label score time id weight class_scores segments replace unscored features",
    "FeatureColumn": "numbers texts",
    "Texts": "values codes",
    # Settings, in the journal and the summary.
    "Settings": "defaults models limits timezone",
    "ModelSettings": """windows segments positive_label negative_label ignored_label higher_score weighted max_fpr
        threshold classes champion retire_after labels reference drift bins features ignored_score alert_rate
        scorecard gini_thresholds retention tags group""",
    "WindowSpec": "name pairs seconds",
    "Labels": "wait release missing grace sample cohort horizons correct_for spelled_wait",
    "Horizon": "name seconds",
    "Bins": "field edges",
    "Feature": "name kind",
    "Scorecard": "points odds pdo",
    "GiniThresholds": "amber red",
    "ReferenceSpec": "first_pairs first_seconds file auc",
    "Drift": """min_drop false_alarm_pairs false_alarm_seconds dependence scores enabled early expected
        scores_baseline psi""",
    "Limits": """body_bytes line_bytes text_bytes future versions segments window_pairs ids free_disk_bytes cohort_pairs
        history_bytes""",
    # Table positions. Those of files are JSON.
    "ObjectPosition": "version line finished gone_since",
    "SqlPosition": "cursor identity floor next_floor next_floor_seen utc",
    "Remembered": "run used earlier blocks rows repeats comparing aligned alike",
    "Trouble": "since caught_up its_own counted passed_over",
    "SqlBlock": "low high",
    "FilePosition": "path inode offset head seam events state open_line finished gone_since pattern checksum "
    "origin restarts",
    "TailState": "format line skipping header delimiter decimal in_array depth in_string",
    "PartitionPosition": "topic_id offset phase latest_time first_checksum old_topic_time",
    # Tables summary and pairs.
    "Summary": "journal_end settings totals now last_serial versions streams chunks number",
    "Totals": """pairs predictions labels duplicates rejected sampled_out unmatched_labels unsegmented forgotten_ids
        corrected conflicting late unscored rescored""",
    "Version": """model name serial predictions labelled unlabelled ignored last_scored last_event last_label delays
        delay_sum graded last_score_arrival cohorts_since lowest fractions odd_scores odd_score peaks
        first_scored pause_peak""",
    "StreamState": "key serial pending last_active log_end cursors sizes",
    "Pairs": "score label time predicted weight key number group",
    # Table id_chunks.
    "IdChunk": "slot born wait size open earliest_end next_look latest_start correct_for",
    # Table id_pages. Each array starts with 0, 1 or 2, for its kind.
    "Prediction": "[id time arrival version score weight segments features outcome label]",
    "Standing": "[outcome time weight corrected]",
    "Label": "[id time arrival place states_time model version spelling weight served replace]",
    "MatchedLabel": "[id time arrival prediction outcome weight]",
    # Table signals: references.
    "ModelState": "basis teaching=source set_at first_version sole_version mixed cohorts_since out_of_time",
    "Basis": "spec from_file enabled higher_score weighted classes",
    "ReferenceVersion": "teacher=version last_scored",
    "ReferenceState": "origin reference teacher=version learner stated_learner scale_of grown",
    "PooledReference": "learner versions reference",
    "PooledLearner": "gathered blocker",
    "VersionBlocker": "blockers",
    "OwnCalibration": "learner calibration",
    "Calibration": "edges columns auc optimism probabilities",
    "Reference": "auc variance fit positives negatives seconds calibration baseline draft",
    "Fit": "blocks mean variance dependence stated",
    "Learner": "weighted positive negative first_time seconds blocker fitter counts_after drafted doubt retry_at",
    "StatedLearner": "blocker fitter",
    "Fitter": "total squares totals_before",
    "Blocker": "positive negative taken",
    "Thinned": "limit seen stride packed",
    # Table signals: detectors and episodes.
    "Counters": "pairs scored=scores budget predicted positions",
    "Positions": "count packed",
    "Timeline": "count last ticks",
    "Budget": "seen pairs marks",
    "Sequential": """seen firing capital streaks cusum_since=streaks_since recovery last blocker dependence episode
        grown waiting_since deepest measured_until""",
    "Mark": "[event blocks total squares]",
    "Dependence": "factor groups open_group last_mean recent",
    "PooledSequential": "detector blocker recent",
    "Expected": "seen firing drop checksum block filled counts low_for well_for deepest",
    "Level": "due down deepest",
    "Scores": """seen firing psi sample learned first_time seconds baseline blocks high_for open_block recent_counts
        recent_sums peak calm_for hold cleared_at""",
    "Sample": "runs open_run",
    "Baseline": "scale counts units threshold swing centres",
    "Scale": "edges ranks",
    "ModelEvents": "whole segments",
    "DriftEvent": """model version segment signal kind event time onset_event onset_time drop psi segments
        onset_scored_time versions drop_from_mix features cause confirmed_drop""",
    "SegmentDrop": "segment drop",
    # Table signals: cohorts, and `early`.
    "HeldCohort": "cohort touched left_out",
    "Cohort": "version start end on_maturity scores weights labels label_weights closed",
    "Closed": "at tallies profile",
    "Tally": "[positives negatives comparisons auc variance lower upper]",
    "Profile": "[wait predictions packed]",
    "EarlyState": "detector unarmed projection",
    "Early": "since judged_since onset reference learner deepest",
    "EarlyLearner": "members",
    "Observed": "[version start end known_until profile tallies]",
    "EarlyReference": "start end wait positives rate total error variance between final tallies",
    "Unarmed": "reason ready",
    "Projection": "start end auc lower upper",
    # Table signals: features.
    "FeatureReference": "features monitor digest uploaded",
    "FeaturesState": "generation monitor",
    "Features": "names predictions pairs unlabelled labelled seen causes",
    "Binning": "kind table values",
    "Predictions": "binnings cutter recent_counts last_moments rows counts ranks moments spans swing",
    "OwnAuc": "binnings cutter halves learned open_group opened_at recent history starts",
    "Cutter": "open_block first_time seconds",
    "Check": "findings held",
    "Finding": "column change before after evidence extent onset",
    "Cause": "feature change before after",
    # Kafka's state topic, which daemons of different releases share.
    "SharedReferences": "basis set_at segments baselines format pooled early",
    "Finished": "origin reference scale_of",
}
