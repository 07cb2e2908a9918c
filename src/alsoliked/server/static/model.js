// The model's card, and the evidence on which `auto` chose it.

import { bar, blank, day, h, panel, whole } from "./dom.js";

export function modelView(card) {
  const { notes, scale } = card;
  const counts = [
    [card.users, "users"],
    [card.items, "items"],
    [card.interactions, scale ? "ratings" : "interactions"],
  ];
  const figures = counts.filter(([count]) => card.complete || count > 0);
  const filters = Object.entries(card.filters).map(([name, value]) => {
    const values = [value].flat();
    return `${name} ${values.slice(0, 5).join(", ")}${values.length > 5 ? ", …" : ""}`;
  });
  const pairs = [
    ["algorithm", spec(card.spec)],
    [
      "feedback",
      scale ? `Ratings from ${scale.low} to ${scale.high}` : "Implicit: purchases, plays or views",
    ],
    ["predicts ratings", card.predicts_ratings ? "Yes" : "No"],
    ["default filters", filters.join("; ") || "None"],
    card.latest != null && ["newest data", day(card.latest)],
    !card.complete && ["histories", "Left on the cluster where it was trained"],
    ["API", h("a", { href: "openapi.json" }, "openapi.json")],
  ].filter(Boolean);
  const boards = [
    notes.verdict && h("p.verdict", {}, notes.verdict),
    board(notes.leaderboard, "Ranker", "ndcg", `${notes.metric?.toUpperCase() ?? "NDCG"}, higher is better`),
    board(notes.predictors, "Rating predictor", "rmse", "RMSE, lower is better"),
    notes.validation && h("p.note", {}, notes.validation),
  ].filter(Boolean);
  const advice = [
    "Train without ",
    h("code", {}, "-a"),
    ", and the methods that were compared are listed here.",
  ];
  return h(
    "div",
    {},
    h("div.intro", {}, h("h1", {}, card.name), h("p", {}, "What is being served, and how it was chosen.")),
    h(
      "div.columns",
      {},
      panel(
        "The model",
        null,
        h(
          "div.figures",
          {},
          figures.map(([count, name]) => h("div", {}, h("strong", {}, whole(count)), name)),
        ),
        h(
          "dl.pairs",
          {},
          pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
        ),
      ),
      panel("Leaderboard", null, boards.length ? boards : blank("No comparison was made", advice)),
    ),
  );
}

// The methods' names in full ink, their settings in less, and a chance to break the line after each.
function spec(text) {
  const pieces = text.split(/(?<=[,/:]|\+(?!\d))/).map((piece) => {
    const isSetting = piece.includes("=");
    return [h(isSetting ? "span.setting" : "b", {}, piece), h("wbr")];
  });
  return h("code.spec", {}, pieces);
}

function board(entries, kind, measure, heading) {
  if (!entries?.length) return null;
  const highest = Math.max(...entries.map((entry) => entry[measure] ?? 0));
  const rows = entries.map((entry) =>
    h(
      entry.chosen ? "tr.chosen" : "tr",
      {},
      h("td", {}, entry.chosen && h("span.tag.live", {}, "Chosen"), spec(entry.spec)),
      h("td", {}, h("div.measure", {}, bar(entry[measure] / highest), entry[measure]?.toFixed(4) ?? "none")),
    ),
  );
  const head = h("tr", {}, h("th", { scope: "col" }, kind), h("th", { scope: "col" }, heading));
  return h("table.board", {}, h("thead", {}, head), h("tbody", {}, rows));
}
