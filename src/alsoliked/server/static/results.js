// What each placement earns: one sentence first, then plots over time, then the tables.

import { addressOf } from "./address.js";
import { ask, inPath } from "./api.js";
import { blank, fill, h, intro, note, panel, table } from "./dom.js";
import { experimentControls, startPanel } from "./experiment-controls.js";
import { armsTable, experimentDates, liftPlots, verdictTag } from "./experiment-results.js";
import { amount, capitalised, counted, day, exact, rate } from "./format.js";
import { barPlot } from "./plots.js";
import { row } from "./rows.js";
import { visit } from "./visit.js";

const MOST_DAYS = 90; // that a plot shows
const DAY = 86_400_000; // milliseconds
// The heading of each total, and how one of its values is written.
const TOTALS = {
  lists: ["Lists shown", exact],
  clicks: ["Clicks", exact],
  orders: ["Orders after a click", exact],
  revenue: ["Revenue after a click", amount],
};

const resultsOf = (name, signal) => ask(`placements/${inPath(name)}/results`, { signal });

export async function resultsView(card, name, signal) {
  if (!name) return { title: "Results", content: overview(await ask("results", { signal }), signal) };
  const [results, placements] = await Promise.all([resultsOf(name, signal), ask("placements", { signal })]);
  const settings = new Map(Object.entries(placements)).get(name);
  return { title: `Results of ${name}`, content: report(card, results, settings) };
}

const madeUpBanner = () =>
  h(
    "p.made-up",
    { role: "note" },
    h("strong", {}, "Made-up traffic. "),
    "The demo invented visitors, clicks and orders to fill this page. They prove nothing about any shop.",
  );

function overview(names, signal) {
  const banner = h("div");
  // Results are costly for the server, so it is asked for one placement at a time.
  let previous = Promise.resolve();
  const rows = names.map((name) => {
    const [verdict, summary] = [h("span"), h("p", {}, "…")];
    previous = previous
      .then(async () => {
        const results = await resultsOf(name, signal);
        fill(summary, results.summary);
        fill(verdict, results.experiment && verdictTag(results.experiment));
        fill(banner, results.is_made_up && madeUpBanner());
      })
      .catch((error) => fill(summary, capitalised(error.message)));
    const link = h("a", { href: addressOf("results", name), "data-key": name }, name);
    return row({ name: [link, verdict], lines: summary });
  });
  const advice = [h("a", { href: "#/placement" }, "Create a placement"), ", and what it earns is counted here."];
  const list = rows.length
    ? h("ul.rows.first.summaries", { "aria-label": "Placements" }, rows)
    : blank("No results yet", advice);
  const lead = "What each shelf on your site earns. Choose one to see more, or to start an experiment.";
  return h("div", {}, intro("Results", lead), banner, h("section.panel", {}, list));
}

// `settings` is undefined if the placement has been deleted.
function report(card, results, settings) {
  const { placement, experiment, earlier_experiments: earlier } = results;
  const editor = settings
    ? h("a", { href: addressOf("placement", placement) }, "Edit the placement")
    : "This placement has been deleted.";
  const { news } = visit;
  delete visit.news;
  const panels = [
    headline(results, settings),
    experiment && experimentPanel(experiment),
    settings && !experiment && startPanel(card, results, settings),
    results.days.length > 0 && trafficPanel(results),
    earlier.length > 0 && panel("Earlier experiments", null, earlier.map(earlierExperiment)),
  ];
  return h(
    "div",
    {},
    intro(placement, [h("a", { href: "#/results" }, "← All results"), " · ", editor]),
    results.is_made_up && madeUpBanner(),
    news && h("p.news", {}, news),
    h("div.stack.report", {}, panels),
  );
}

const paragraphs = (sentences) => sentences.map((sentence) => h("p", {}, sentence));

function headline({ placement, summary, experiment, notes, days, earlier_experiments: [last] }, settings) {
  const words = h(
    "div.headline",
    {},
    experiment && h("p", {}, verdictTag(experiment), experimentDates(experiment)),
    h("h2", {}, summary),
    paragraphs(experiment?.details ?? []),
    !experiment && last && h("p", {}, `The last experiment, until ${day(last.ended)}: ${last.summary}`),
  );
  // The notes are about the totals, so they stand beside whichever comes first that speaks of those.
  const isAboutTotals = !experiment && days.length > 0;
  const controls = experiment && experimentControls(placement, settings, experiment);
  return h("section.panel", {}, words, controls, isAboutTotals && note(...notes));
}

const experimentPanel = (experiment) =>
  panel("The experiment so far", null, liftPlots(experiment), armsTable(experiment));

function earlierExperiment(experiment) {
  const heading = h(
    "summary",
    {},
    h("strong", {}, experiment.summary),
    h("p.facts", {}, verdictTag(experiment), experimentDates(experiment)),
  );
  const details = h("div.headline", {}, paragraphs(experiment.details));
  return h("details.fold", {}, heading, details, liftPlots(experiment), armsTable(experiment));
}

// The last days up to the latest that had a list, with zeros for those that had none.
function everyDay(days) {
  const byTime = new Map(days.map((each) => [Date.parse(each.day), each]));
  const [first, last] = [Math.min(...byTime.keys()), Math.max(...byTime.keys())];
  const length = Math.min(MOST_DAYS, (last - first) / DAY + 1);
  return Array.from({ length }, (_, place) => last - (length - 1 - place) * DAY).map((time) => ({
    name: day(time / 1000),
    totals: byTime.get(time),
  }));
}

function trafficPanel(results) {
  const days = everyDay(results.days);
  const totals = Object.entries(TOTALS);
  const short = (number) => number.toLocaleString("en", { notation: "compact" });
  const byDay = totals.map(([field, [heading, format]]) => {
    const bars = days.map(({ name, totals }) => {
      const value = totals?.[field] ?? 0;
      return { name, value, text: format(value) };
    });
    return barPlot({ title: `${heading}, by day`, bars, format: short });
  });
  const positions = results.positions.map(({ position, shown, clicks, click_rate }) => ({
    name: `Position ${position}`,
    value: click_rate,
    text: `${rate(click_rate)}, or ${counted(clicks, "click")} in ${counted(shown, "list")}`,
  }));
  const byPosition =
    positions.length > 0 &&
    barPlot({ title: "Click rate, by position", bars: positions, format: rate, unit: 0.001, first: 0 });
  const figures = totals.map(([field, [heading, format]]) =>
    h("div", {}, h("strong", {}, format(results[field])), heading),
  );
  return panel(
    "Clicks, and what followed them",
    h("span.facts", {}, `Since ${day(results.days[0].day)}. Days are in UTC.`),
    h("div.figures", {}, figures),
    results.experiment && note(...results.notes),
    h("div.plots", {}, byDay, byPosition),
    h("details.fold", {}, h("summary", {}, "The table of days"), daysTable(results.days)),
  );
}

function daysTable(days) {
  const totals = Object.entries(TOTALS);
  const rows = days.map((each) => [
    day(each.day),
    ...totals.map(([field, [, format]]) => format(each[field])),
    each.positions.map(({ click_rate }) => rate(click_rate)).slice(0, 3).join(", "),
  ]);
  const headings = ["Day", ...totals.map(([, [heading]]) => heading), "Click rate of the first three"];
  return table("Totals by day", headings, rows.reverse());
}
