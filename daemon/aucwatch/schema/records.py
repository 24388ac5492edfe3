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
    "SetReference": "set_reference",
    "TakeOver": "take_over",
}
"""The `type` of each record in the journal."""

RECORDS = {
    # Table journal.
    "Ingest": "clock batch rejected repeated",
    "Tick": "clock",
    "Configure": "now settings reference_files",
    "Forget": "models version",
    "SetReference": "model pairs now",
    "TakeOver": "clock rebuilt references",
    "Clock": "now started horizon=watermark caught_up replaying logged",
    "Batch": "line model version label score time id weight class_scores segments replace unscored features",
    "FeatureColumn": "numbers texts",
    "Texts": "values codes",
    # Settings, in the journal and the summary.
    "Settings": "defaults models limits",
    "ModelSettings": """windows segments positive_label negative_label ignored_label higher_score weighted max_fpr
        threshold classes champion retire_after labels reference drift bins features ignored_score alert_rate
        scorecard gini_thresholds""",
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
    "Limits": "body_bytes line_bytes text_bytes future versions segments window_pairs ids free_disk_bytes cohort_pairs",
    # Table positions. Those of files are JSON.
    "ObjectPosition": "version line finished gone_since",
    "SqlPosition": "cursor identity floor next_floor next_floor_seen",
    "SqlBlock": "low high",
    "FilePosition": "path inode offset head seam events state open_line finished gone_since pattern",
    "TailState": "format line skipping header delimiter decimal in_array depth in_string",
    "PartitionPosition": "topic_id offset phase",
    # Tables summary and pairs.
    "Summary": "journal_end settings totals now last_serial versions streams chunks",
    "Totals": "pairs predictions labels duplicates rejected sampled_out unmatched_labels unsegmented forgotten_ids",
    "Version": """model name serial predictions labelled unlabelled ignored last_scored last_event last_label delays
        delay_sum graded last_score_arrival""",
    "StreamState": "key serial pending last_active log_end cursors sizes",
    "Pairs": "score label time predicted weight key number",
    # Table id_chunks.
    "IdChunk": "slot born wait size open earliest_end next_look latest_start",
    # Table id_pages. Each array starts with 0, 1 or 2, for its kind.
    "Prediction": "[id time arrival version score weight segments]",
    "Label": "[id time arrival place states_time model version spelling weight]",
    "MatchedLabel": "[id time arrival prediction outcome weight]",
    # Table signals: references.
    "ModelState": "basis teaching=source set_at",
    "Basis": "spec from_file enabled higher_score weighted classes",
    "ReferenceVersion": "teacher=version last_scored",
    "ReferenceState": "origin reference teacher=version learner stated_learner",
    "Reference": "auc variance fit positives negatives seconds",
    "Fit": "blocks mean variance dependence stated",
    "Learner": "weighted positive negative first_time seconds blocker fitter",
    "StatedLearner": "blocker fitter",
    "Fitter": "total squares totals_before",
    "Blocker": "positive negative taken",
    "Thinned": "limit seen stride packed",
    # Table signals: detectors and episodes.
    "Counters": "pairs scored=scores budget",
    "Timeline": "count last ticks",
    "Budget": "seen pairs marks",
    "Sequential": "seen firing capital cusum cusum_since recovery last blocker dependence",
    "Mark": "[event blocks total]",
    "Dependence": "factor groups open_group last_mean recent",
    "Level": "due down",
    "Scores": """seen firing psi sample learned first_time seconds baseline blocks high_for open_block recent_counts
        recent_sums peak calm_for hold cleared_at""",
    "Sample": "runs open_run",
    "Baseline": "scale counts units threshold swing centres",
    "Scale": "edges ranks",
    "ModelEvents": "whole segments",
    "DriftEvent": "model version segment signal kind event time onset_event onset_time drop psi segments",
    "SegmentDrop": "segment drop",
    # Kafka's state topic, which daemons of different releases share.
    "SharedReferences": "basis set_at segments baselines format",
    "Finished": "origin reference",
}
