// An experiment's plots and its table, whether it is running or has ended.

import { h, note, table, tag } from "./dom.js";
import { amount, brief, capitalised, day, exact, signedPercent } from "./format.js";
import { LABELS, SHELVES } from "./placement-settings.js";
import { bandPlot } from "./plots.js";

export function verdictTag({ status, ended }) {
  if (status === "winner") return tag("Has a winner", null, true);
  if (status === "withheld") return h("span.tag.warning", {}, "Verdict withheld");
  return tag(ended == null ? "No winner yet" : "No winner");
}

export function experimentDates({ name, started, ended }) {
  const dates = ended == null ? `running since ${day(started)}` : `from ${day(started)} to ${day(ended)}`;
  return ["Experiment ", h("q", {}, name), `, ${dates}`];
}

// Its ends are rounded outwards, as they are in the server's sentences.
const range = ({ low, high }) =>
  `${signedPercent(low, "floor")} ${high == null ? "or more" : `to ${signedPercent(high, "ceil")}`}`;

// What an arm changes, in words.
function changesOf({ overrides: { shelf, model, ...others } }, ended) {
  const source = model === null ? "The main model" : model && `The model “${model}”`;
  const settings = Object.entries(others).map(([name, value]) => `${LABELS[name] ?? name}: ${JSON.stringify(value)}`);
  const unchanged = ended == null ? "The placement as it is" : "The placement as it was";
  return [SHELVES[shelf], source, ...settings].filter(Boolean).join("; ") || unchanged;
}

// The axis may reach below −100%, but nothing can fall by more than that.
const liftTick = (lift) => (lift < -1 ? "" : signedPercent(lift));

// One plot for each arm but the control. There are none until an arm has been measured twice.
export function liftPlots({ arms, metric, timeline, status }) {
  if (status === "withheld") return null;
  const control = controlOf(arms);
  const plots = Object.keys(arms).flatMap((arm) => {
    const moments = timeline.flatMap(({ time, arms }) => {
      const lift = arms[arm]?.lift;
      if (!lift) return [];
      const text = `best guess ${signedPercent(lift.estimate)}, likely ${range(lift)}`;
      return { ...lift, time, name: day(time), text };
    });
    const title = `${capitalised(metric)} for each visitor: “${arm}” against “${control}”`;
    return moments.length > 1 ? bandPlot({ title, moments, format: liftTick }) : [];
  });
  const key =
    "The line is the best guess. The true difference is very likely within the band, which narrows as " +
    "visitors come. Once the whole band is above or below 0%, chance no longer explains the difference.";
  return plots.length > 0 && [h("div.plots.wide", {}, plots), note(key)];
}

const controlOf = (arms) => Object.keys(arms)[0];

export function armsTable({ arms, metric, winner, interleave, ended, status }) {
  const control = controlOf(arms);
  const difference = ({ lift }) => (status === "withheld" ? "Withheld" : lift ? range(lift) : "Too little data");
  const rows = Object.entries(arms).map(([name, arm]) => [
    [
      h("b", {}, name),
      name === winner && tag("Winner", null, true),
      h("div.facts", {}, changesOf(arm, ended)),
    ],
    name === control ? "–" : difference(arm),
    arm.mean == null ? "–" : brief(arm.mean),
    ...[arm.users, arm.lists, arm.clicks, arm.orders].map(exact),
    amount(arm.revenue),
  ]);
  const measured = [`Against “${control}”`, `${capitalised(metric)} for each visitor`];
  const headings = ["Version (arm)", ...measured, "Visitors", "Lists", "Clicks", "Orders", "Revenue"];
  const meaning = interleave
    ? "Every visitor saw both versions, mixed in one list. Each version has what followed clicks on its own items."
    : "Each visitor saw one version. All their orders since their first list count here, clicked or not.";
  return [table("The versions", headings, rows), note(meaning)];
}
