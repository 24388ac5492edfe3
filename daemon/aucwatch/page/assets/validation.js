// The validation sections, in front of the page in a saved report. Every rating and verdict is worded in export/.

if (given.saved?.validation) {
  const report = given.saved.validation;
  const { rules } = report;
  const KINDS = { red: "bad", amber: "warn", green: "good" };
  const AGES_ACROSS = 7;
  const short = (value) => fixed(value, 2);
  const kindOf = (rating) => KINDS[rating] ?? "plain";
  const list = (texts) => texts.length > 0 && el("ul", texts.map((text) => el("li", el("bdi", text))));
  const rate = (value) => (value == null ? DASH : `${(100 * value).toFixed(2)}%`);
  const range = (lower, upper, show = fixed) => (lower == null ? DASH : `${show(lower)} to ${show(upper)}`);
  const spelled = (rating) => rating.replace("_", " ");
  const rating = (row) => [badge(kindOf(row.rating), spelled(row.rating)), row.remark && el("small", row.remark)];
  const referenceOf = ({ reference, origin }) => (reference == null ? origin : `reference ${fixed(reference)}, ${origin}`);
  const nameOf = ({ model, segment = "" }) => streamName({ model, version: "", segment });
  const rowsOf = (columns, rows) => el("div.across", table(columns.filter(Boolean), rows));
  const versionColumn = (subject) =>
    subject.version_count > 1 && ["Version", (row) => el("bdi", row.version || "no version")];

  const verdictCard = ({ verdict, cautions, verdicts, subjects, subject_count: total }) =>
    el(
      `section.card.conclusion.${kindOf(verdict.rating)}`,
      el("div.label", "Validation report", verdicts.length === 1 && [" on ", nameOf(verdict)]),
      el("h2", el("span.rating", spelled(verdict.rating)), " ", verdict.findings[0]),
      list(verdict.findings.slice(1)),
      cautions.map((text) => el("p.notice", el("bdi", text))),
      verdicts.length > 1 &&
        rowsOf(
          [
            ["Model", nameOf],
            ["Rating", rating],
            ["Verdict", ({ findings }) => [findings[0], el("small", list(findings.slice(1)))]],
          ],
          verdicts,
        ),
      total > subjects.length && note(`The tables below are for the weakest ${subjects.length} of ${count(total)}.`),
    );

  const giniTable = (heading, rows, subject) => {
    // The bars of the page's comparisons, on the scale of Gini.
    const asStream = (row) => ({
      auc: row.gini,
      reference: row.reference,
      figures: { auc_lower: row.lower, auc_upper: row.upper },
    });
    const drawn = (row) => row.rating !== "too few" && Math.min(row.positives, row.negatives) >= rules.fewest;
    const [scale, bar] = intervals(rows.filter(drawn).map(asStream));
    const change = (row) => (row.rating in KINDS && row.reference != null ? row.gini - row.reference : null);
    return rowsOf(
      [
        [heading, (row) => el("bdi", row.name), "whole"],
        versionColumn(subject),
        ["Pairs", (row) => count(row.positives + row.negatives), "number"],
        ["Positives", (row) => count(row.positives), "number"],
        ["Gini", (row) => fixed(row.gini), "number"],
        ["95% interval", (row) => range(row.lower, row.upper), "number"],
        [scale, (row) => drawn(row) && bar(asStream(row)), "bars"],
        ["Change", (row) => signed(change(row)), "number"],
        ["Rating", rating, "whole"],
      ],
      rows,
    );
  };

  const leftOut = ({ left_out: n }) => n > 0 && note(`${some(n, "older vintage")} not shown.`);

  const giniCard = (subject) => {
    const { reference, thresholds, vintages, window_age: windowAge } = subject;
    const age = vintages.main;
    const rows = vintages.rows.filter((row) => row.horizon === age.horizon);
    const against = (found) => el("span.amount", referenceOf(found));
    return card(
      "Gini against the reference",
      note(
        `A fall of ${thresholds.amber} is amber, and one of ${thresholds.red} red if the whole interval is below the `,
        `reference. Whatever the reference, an interval wholly below ${rules.guessing} is red, and one that reaches it `,
        `is not green. A rating needs ${rules.fewest} pairs of each class.`,
      ),
      reference?.warnings.map((warning) => el("p.notice", warning)),
      el("div.legend", key("accent.dot", "Gini"), key("band", "95% interval"), key("tick", "Reference")),
      el("h3", "By window ", against(windowAge)),
      giniTable("Window", [...subject.windows, ...subject.rival_windows], subject),
      rows.length
        ? [
            el("h3", `By vintage${age.horizon ? `, at an age of ${age.horizon}` : ""} `, against(age)),
            giniTable("Vintage", rows, subject),
            note(
              "A vintage is the predictions of one period. It is incomplete until that period and its age have passed. ",
              !vintages.decide && "These count in the verdict only if no window can be rated.",
            ),
            leftOut(vintages),
          ]
        : note("For a Gini by vintage, give the events times, and choose a period with replay --by or labels.cohort."),
    );
  };

  const ageCard = (subject) => {
    const { ages = [], rows = [] } = subject.ages ?? {};
    if (ages.length < 2 || !rows.length) return null;
    const lines = [...Map.groupBy(rows, (row) => JSON.stringify([row.name, row.version])).values()];
    const column = (age) => {
      const cell = (own) => {
        const row = own.find((each) => each.horizon === age.horizon);
        return row && [el("div", fixed(row.gini)), el("small", range(row.lower, row.upper, short)), rating(row)];
      };
      return [el("span", el("b", age.horizon), el("small", referenceOf(age))), cell, "at-age"];
    };
    const version = subject.version_count > 1 && ["Version", ([row]) => el("bdi", row.version || "no version")];
    // More ages than fit across A4 go on in another table.
    const width = Math.ceil(ages.length / Math.ceil(ages.length / AGES_ACROSS));
    const groups = [...Map.groupBy(ages, (_, index) => Math.floor(index / width)).values()];
    return card(
      "Gini by age",
      groups.map((group) => rowsOf([["Vintage", ([row]) => row.name], version, ...group.map(column)], lines)),
      note(
        "Each column counts only the labels that came within that long of their prediction, with the 95% interval. ",
        "Compare down a column.",
      ),
      leftOut(subject.ages),
    );
  };

  const bandsCard = (subject) => {
    const { bands, weighted } = subject;
    if (!bands.length) return null;
    const score = (value) => String(Number(value.toPrecision(5)));
    const tested = bands.some((band) => band.p_value != null);
    const test = ({ p_value: p }) => [
      p < 0.001 ? "< 0.001" : p > 0.999 ? "> 0.999" : fixed(p),
      p < rules.band_test && [" ", badge("warn", "more than expected")],
      p > 1 - rules.band_test && [" ", badge("plain", "fewer than expected")],
    ];
    const columns = [
      ["Score", (band) => (band.lower === band.upper ? score(band.lower) : range(band.lower, band.upper, score))],
      [weighted ? "Weight" : "Pairs", (band) => count(band.count), "number"],
      [weighted ? "Weight of positives" : "Positives", (band) => count(band.positives), "number"],
      ["Observed rate", (band) => rate(band.observed_rate), "number"],
      tested && ["Expected rate", (band) => rate(band.expected_rate), "number"],
      ["Lift", (band) => fixed(band.lift, 2), "number"],
      tested && ["Jeffreys test, p", test, "whole"],
    ];
    return card(
      "Score bands",
      rowsOf(columns, bands),
      note(
        `From the window '${subject.band_window}'`,
        subject.version_count > 1 && [" of version '", el("bdi", subject.version), "'"],
        ", likeliest positives first. ",
        tested
          ? `Even if the scores are right, about one band in ${1 / rules.band_test} gets each of the two remarks.`
          : "The scores are not probabilities, so no rate is expected. For scorecard points, set scorecard.",
      ),
    );
  };

  const stabilityCard = ({ stability: rows, features }) => {
    const kinds = { shifted: "bad", moved: "warn", stable: "good", unknown: "plain" };
    const columns = [
      ["Of", ({ feature }) => (feature == null ? el("b", "Score") : el("bdi", feature)), "lead"],
      ["PSI", (row) => fixed(row.psi), "number"],
      ["Reading", ({ psi, reading, why }) => [badge(kinds[reading], reading), psi == null && why && el("small", why)]],
    ];
    return card(
      "Population stability",
      rowsOf(columns, rows),
      note(
        "The latest 2,000 to 3,000 predictions against the reference's, or else the first ones. ",
        `From ${rules.psi_moved} they have moved, and from ${rules.psi_shifted} they have shifted. `,
        !features.length && "No features are watched.",
      ),
    );
  };

  const challengerCard = ({ champion, challengers, alert_rate: alertRate }) => {
    if (!challengers.length) return null;
    const asGini = (value) => signed(value == null ? null : 2 * value);
    const both = (figure) => (row) =>
      ["challenger", "champion"].map((side) => rate(row[`${side}_${figure}_at_alert_rate`])).join(" vs ");
    const columns = [
      ["Challenger", (row) => [el("bdi", row.version || "no version"), el("small", `window '${row.window}'`)]],
      ["Shared ids", (row) => count(row.champion_shared_ids), "number"],
      [
        "Gain in Gini",
        (row) => [
          asGini(row.champion_auc_difference),
          el("small", range(row.champion_difference_lower, row.champion_difference_upper, asGini)),
        ],
        "number",
      ],
      ["Reading", (row) => standingBadge(row.standing)],
      ["Recall", both("recall"), "number"],
      ["Precision", both("precision"), "number"],
    ];
    return card(
      ["Challenger against the champion, ", el("bdi", champion)],
      rowsOf(columns, challengers),
      note(
        "On the ids that both scored, with the 95% paired DeLong interval. Recall and precision are the challenger's ",
        `and then the champion's, when each flags its top ${percent(alertRate)}.`,
      ),
    );
  };

  const basisCard = ({ armed, unarmed, counts, unlabelled_fate: fate, settings }) => {
    const share = (value) => `${percent(value / (counts.predictions || 1))} of them`;
    const idle = Object.entries(unarmed).map(([name, why]) => `${name} is not armed, because ${why}.`);
    return card(
      "What this rests on",
      el(
        "div.tiles",
        tile("Predictions", count(counts.predictions), `of all versions; ${count(counts.ignored)} ignored`),
        tile("Finished with a label", count(counts.labelled), share(counts.labelled)),
        tile("Finished with none", count(counts.unlabelled), share(counts.unlabelled), counts.unlabelled > 0 && `, ${fate}`),
        tile("Not yet counted", count(counts.pending), share(counts.pending)),
      ),
      el("h3", "Signals"),
      list([`Armed: ${armed.join(", ") || "none"}.`, ...idle]),
      el("h3", "Settings"),
      el("div.settings", list(settings)),
    );
  };

  const eventsCard = ({ totals }) => {
    const counts = [
      ["Accepted", totals.pairs + totals.predictions + totals.labels],
      ["Rejected", Object.values(totals.rejected).reduce((sum, value) => sum + value, 0)],
      ["Duplicates", totals.duplicates],
      ["Not scored", totals.unscored],
      ["Left out by sampling", totals.sampled_out],
      ["Labels still without a prediction", totals.pending_labels],
      ["Labels that never found one", totals.unmatched_labels],
      ["Late labels", totals.late],
      ["Conflicting labels", totals.conflicting],
      ["Corrected labels", totals.corrected],
    ];
    return card(
      "All events",
      el("dl", counts.map(([name, value]) => el("div.figure", el("dt", name, el("b", count(value)))))),
    );
  };

  const sections = (subject) => [
    report.subject_count > 1 && el("h2.part", nameOf(subject)),
    [giniCard, ageCard, bandsCard, stabilityCard, challengerCard].map((make) => make(subject)),
    report.subjects.find(({ model }) => model === subject.model) === subject && basisCard(subject),
  ];

  document.querySelector("header").after(
    el(
      "div",
      { id: "validation" },
      verdictCard(report),
      report.subjects.map(sections),
      report.totals && eventsCard(report),
      note(`Made by aucwatch ${report.release}.`),
      report.subjects.length > 0 && el("h2.part", "The streams in detail"),
    ),
  );
}
