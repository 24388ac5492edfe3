// The validation sections, in front of the page in a saved report. Every rating is made in export/validation.py.

if (given.saved?.validation) {
  const report = given.saved.validation;
  const { rules } = report;
  const KINDS = { red: "bad", amber: "warn", green: "good" };
  const kindOf = (rating) => KINDS[rating] ?? "plain";
  const list = (texts) => texts.length > 0 && el("ul", texts.map((text) => el("li", el("bdi", text))));
  const rate = (value) => (value == null ? DASH : `${(100 * value).toFixed(2)}%`);
  const range = (lower, upper, show = fixed) => (lower == null ? DASH : `${show(lower)} to ${show(upper)}`);
  const rating = (row) => [badge(kindOf(row.rating), row.rating), row.by_chance && el("small", "could be chance")];
  const nameOf = ({ model, segment }) => streamName({ model, version: "", segment });
  const rowsOf = (columns, rows) => el("div.across", table(columns.filter(Boolean), rows));
  const versionColumn = (subject) =>
    subject.version_count > 1 && ["Version", (row) => el("bdi", row.version || "no version")];

  const verdictCard = ({ verdict, cautions, verdicts, subjects }) =>
    el(
      `section.card.conclusion.${kindOf(verdict.rating)}`,
      el("div.label", "Validation report"),
      el("h2", el("span.rating", verdict.rating), " ", verdict.headline),
      list(verdict.findings),
      cautions.map((text) => el("p.notice", el("bdi", text))),
      verdicts.length > 1 &&
        rowsOf(
          [
            ["Model", nameOf, "lead"],
            ["Rating", (row) => rating(row.verdict)],
            ["Verdict", (row) => [row.verdict.headline, el("small", list(row.verdict.findings))]],
          ],
          verdicts,
        ),
      verdicts.length > subjects.length && note(`The tables below are for the first ${subjects.length} of these.`),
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
    const { reference, thresholds, vintages } = subject;
    const horizon = vintages.horizons.at(-1);
    const rows = vintages.rows.filter((row) => row.horizon === horizon);
    return card(
      "Gini against the reference",
      el(
        "p",
        reference?.auc == null
          ? "There is no reference. "
          : ["The reference Gini is ", el("b", fixed(2 * reference.auc - 1)), `, ${ORIGINS[reference.origin]}. `],
        `A fall of ${thresholds.amber} is amber. A fall of ${thresholds.red} is red, if the whole interval is below `,
        "the reference; so is an interval wholly below 0. A smaller fall is green. A rating needs ",
        `${rules.fewest} pairs of each class. To change the thresholds, set `,
        el("code", "gini_thresholds"),
        ".",
      ),
      reference?.warnings.map((warning) => el("p.notice", warning)),
      el("div.legend", key("accent.dot", "Gini"), key("band", "95% interval"), key("tick", "Reference")),
      giniTable("Window", subject.windows, subject),
      el("h3", `By vintage${horizon ? `, at an age of ${horizon}` : ""}`),
      rows.length
        ? [
            giniTable("Vintage", rows, subject),
            note("A vintage is the predictions of one period, in UTC. An incomplete one still awaits labels."),
            leftOut(vintages),
          ]
        : note("There are no vintages. They need times, and replay --by or labels.cohort."),
    );
  };

  const ageCard = (subject) => {
    const { horizons, rows } = subject.ages;
    if (horizons.length < 2) return null;
    const lines = new Map();
    for (const row of rows) {
      const name = JSON.stringify([row.name, row.version]);
      lines.set(name, [...(lines.get(name) ?? []), row]);
    }
    const column = (horizon) => {
      const reference = rows.find((row) => row.horizon === horizon)?.reference;
      const cell = (own) => {
        const row = own.find((each) => each.horizon === horizon);
        const chance = row?.by_chance && ", could be chance";
        const shown = row && badge(kindOf(row.rating), row.rating);
        return row && [fixed(row.gini), " ", shown, el("small", range(row.lower, row.upper), chance)];
      };
      return [`${horizon} (${reference == null ? "no reference" : `reference ${fixed(reference)}`})`, cell, "age"];
    };
    const version = subject.version_count > 1 && ["Version", ([row]) => el("bdi", row.version || "no version")];
    return card(
      "Gini by age",
      rowsOf([["Vintage", ([row]) => row.name, "whole"], version, ...horizons.map(column)], [...lines.values()]),
      note(
        "Each column counts only the labels that came within that long of their prediction, with the 95% interval. ",
        "Compare down a column. The reference of a younger age is that of the first vintages at the same age.",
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

  const stabilityCard = ({ score_psi: psi, features, unarmed }) => {
    const word = ({ psi: value, why }) => {
      if (value == null) return [badge("plain", "unknown"), why && el("small", why.reason)];
      if (value >= rules.psi_shifted) return badge("bad", "shifted");
      return value >= rules.psi_moved ? badge("warn", "moved") : badge("good", "stable");
    };
    const rows = [
      { name: el("b", "Score"), psi, why: unarmed.scores },
      ...features.map((row) => ({ name: el("bdi", row.feature), psi: row.psi, why: unarmed.features })),
    ];
    const columns = [["Of", (row) => row.name, "lead"], ["PSI", (row) => fixed(row.psi), "number"], ["Reading", word]];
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
    const reading = ({ champion_difference_lower: lower, champion_difference_upper: upper }) => {
      if (lower == null) return badge("plain", "not tested");
      return lower > 0 ? badge("good", "better") : upper < 0 ? badge("bad", "worse") : badge("plain", "no clear gap");
    };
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
      ["Reading", reading],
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

  const basisCard = ({ figures: { unarmed }, counts, settings }) => {
    const share = (value) => `${percent(value / (counts.predictions || 1))} of them`;
    const idle = Object.entries(unarmed).map(
      ([name, { reason, ready }]) => `${name}: ${reason}${ready ? `; ready about ${ready.slice(0, 10)}` : ""}`,
    );
    return card(
      "What this rests on",
      el(
        "div.tiles",
        tile("Predictions", count(counts.predictions), `of all versions; ${count(counts.ignored)} ignored`),
        tile("Finished with a label", count(counts.labelled), share(counts.labelled)),
        tile("Finished with none", count(counts.unlabelled), share(counts.unlabelled)),
        tile("Not yet mature", count(counts.pending), share(counts.pending)),
      ),
      note("The setting labels.missing says whether one that finished with no label is dropped or counts as negative."),
      idle.length > 0 && [el("h3", "Signals that are not armed, and so could not fire"), list(idle)],
      el("h3", "Settings"),
      el("div.settings", list(settings)),
    );
  };

  const eventsCard = ({ totals, pending_labels: waiting, release }) => {
    const counts = [
      ["Accepted", totals.pairs + totals.predictions + totals.labels],
      ["Rejected", Object.values(totals.rejected).reduce((sum, value) => sum + value, 0)],
      ["Duplicates", totals.duplicates],
      ["Not scored", totals.unscored],
      ["Left out by sampling", totals.sampled_out],
      ["Labels still without a prediction", waiting],
      ["Labels that never found one", totals.unmatched_labels],
      ["Late labels", totals.late],
      ["Conflicting labels", totals.conflicting],
      ["Corrected labels", totals.corrected],
    ];
    return card(
      "All events",
      el("dl", counts.map(([name, value]) => el("div.figure", el("dt", name, el("b", count(value)))))),
      note(`Made by aucwatch ${release}.`),
    );
  };

  const sections = (subject) => [
    report.verdicts.length > 1 && el("h2.part", nameOf(subject.figures)),
    [giniCard, ageCard, bandsCard, stabilityCard, challengerCard].map((make) => make(subject.figures)),
    basisCard(subject),
  ];

  document.querySelector("header").after(
    el(
      "div",
      { id: "validation" },
      verdictCard(report),
      report.subjects.map(sections),
      eventsCard(report),
      report.subjects.length > 0 && el("h2.part", "The streams in detail"),
    ),
  );
}
