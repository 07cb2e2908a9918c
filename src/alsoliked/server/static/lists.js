// The parts that the views share: rows of items, their reasons, the search box and the filters.

import { ask, itemsById } from "./api.js";
import { announce, bar, blank, counted, h, icon, region, whole } from "./dom.js";
import { nameOf, verdicts } from "./picks.js";

const ROOM_FOR_REASONS = 64; // characters of titles that fit on one line

const itemLink = (entry, properties) =>
  h("a", { href: `#/item/${encodeURIComponent(entry.item)}`, ...properties }, h("bdi", {}, nameOf(entry)));

export function row({ rank, entry, lines = [], aside }) {
  const text = h(
    "div.text",
    {},
    h("div.name", {}, itemLink(entry, { "data-key": `open ${entry.item}` })),
    lines,
  );
  return h("li.row", { "data-item": entry.item }, rank && h("span.rank", {}, rank), text, aside);
}

export function facts(card, details) {
  const values = Object.keys(card.facets).flatMap((column) => details?.attributes[column]?.split("|") ?? []);
  return values.length > 0 && h("div.facts", {}, values.slice(0, 5).join(" · "));
}

const digits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });

export const score = (value, best, label) =>
  h(
    "div.score",
    { title: label },
    Number.isInteger(value) ? whole(value) : digits.format(value),
    bar(value / best),
  );

// `who` is "you" or "they".
function because({ scale }, entry, who) {
  if (entry.source === "popular") return h("div.why", {}, h("span.tag", {}, "Popular"));
  if (entry.source === "segment") return h("div.why", {}, h("span.tag", {}, "Popular with similar people"));
  if (entry.source === "new") {
    const phrase = entry.reasons.find((reason) => reason.contribution > 0)?.phrase;
    return h("div.why", {}, h("span.tag", {}, "New"), phrase && ` ${phrase}`);
  }
  const helping = entry.reasons.filter((reason) => reason.contribution > 0);
  const items = helping.filter((reason) => reason.kind === "item");
  if (!items.length) {
    const other = helping[0]?.title ?? "the model's score";
    return h("div.why", {}, /similar users?$/.test(other) ? `Because of ${other}` : `From ${other}`);
  }
  const verbOf = ({ value }) => {
    if (!scale) return "chose";
    if (value == null) return "saw";
    return value >= scale.liked_at ? "liked" : value <= scale.disliked_at ? "disliked" : "rated";
  };
  const verb = verbOf(items[0]);
  const weighty = items.filter((reason) => reason.contribution >= items[0].contribution / 3);
  const alike = weighty.filter((reason) => verbOf(reason) === verb).slice(0, 2);
  const both = alike.map(({ id, title }) => ({ item: id, title }));
  const named = both.map(nameOf).join("").length <= ROOM_FOR_REASONS ? both : both.slice(0, 1);
  const names = named.map((each, place) => [place > 0 && " and ", itemLink(each, { tabindex: -1 })]);
  return h("div.why", {}, `Because ${who} ${verb} `, names);
}

export async function recommendations(card, entries, { who, signal }) {
  announce(counted(entries.length, "recommendation"));
  if (!entries.length)
    return blank("Nothing to recommend", "No item passes these filters. Try loosening them.");
  const details = await itemsById(
    entries.map((entry) => entry.item),
    signal,
  );
  const isPersonal = entries[0].source !== "popular";
  const field = isPersonal ? "score" : "popularity";
  const rows = entries.map((entry) => {
    const item = details.get(String(entry.item));
    const lines = [facts(card, item), isPersonal && because(card, entry, who)];
    const measure =
      entry.source === entries[0].source &&
      ["model", "popular"].includes(entry.source) &&
      score(entry[field], entries[0][field], isPersonal ? "Score" : "Popularity");
    return row({ rank: entry.rank, entry, lines, aside: [measure, who === "you" && verdicts(card, entry)] });
  });
  return h("ol.rows", {}, rows);
}

// Results follow the typing. Enter presses the first result's first `target`, and the arrows move among them.
export function searchBox(card, { target, withVerdicts }) {
  const input = h("input", {
    type: "search",
    placeholder: card.has_titles ? "Search titles" : "Search item ids",
    "aria-label": "Search items",
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    maxlength: 200,
    oninput: () => (settled = results.refresh()),
  });
  let settled;
  const results = region(async (signal) => {
    const q = input.value.trim();
    if (!q) return null;
    const found = await ask("items", { query: { q, n: 7 }, signal });
    announce(`${counted(found.length, "result")} shown`);
    if (!found.length) return blank("No match", "Nothing in this model matches ", h("q", {}, q), ".");
    const line = (item) => facts(card, item) || h("div.facts", {}, counted(item.interactions, "user"));
    const rows = found.map((entry) =>
      row({ entry, lines: line(entry), aside: withVerdicts && verdicts(card, entry) }),
    );
    return h("ul.rows", { "aria-label": "Search results" }, rows);
  });
  const reset = () => {
    input.value = "";
    input.focus();
    results.refresh();
  };
  async function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) {
      event.preventDefault();
      const stops = [
        input,
        ...[...results.querySelectorAll(".row")].map((each) => each.querySelector(target)),
      ];
      const at = stops.findIndex((stop) => stop.closest(".row")?.contains(event.target));
      stops[Math.max(at, 0) + step]?.focus();
    } else if (event.key === "Escape") {
      reset();
    } else if (event.key === "Enter" && event.target === input) {
      await settled;
      const first = results.querySelector(`.row ${target}`);
      if (first?.getAttribute("aria-pressed") !== "true") first?.click();
      if (first) reset();
    }
  }
  const field = h("label.field", {}, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/"));
  return h("div.search", { role: "search", onkeydown }, field, results);
}

const chosen = new Map(); // the filters, which follow the visitor from view to view

// `values()` of the element gives the filters as the API takes them.
export function filterBar(card, onchange) {
  const select = (key, label, options) => {
    const all = [["", label], ...options];
    const properties = {
      "aria-label": key.replace(/^where /, "").replace("_", " "),
      onchange: ({ target }) => (chosen.set(key, target.value), onchange()),
    };
    const choices = all.map(([value, text]) =>
      h("option", { value, selected: value === chosen.get(key) }, text),
    );
    return [key, h("select", properties, choices)];
  };
  const usual = (text, isSet) => (isSet ? "The model's default" : text);
  const noun = card.scale ? "ratings" : "users";
  const selects = Object.entries(card.facets).map(([column, values]) => {
    const isSet = card.filters.where?.some((each) =>
      each.toLowerCase().startsWith(`${column.toLowerCase()}=`),
    );
    return select(
      `where ${column}`,
      usual(`All ${column}`, isSet),
      values.map((v) => [`${column}=${v}`, v]),
    );
  });
  const counts = ["5", "20", "100"].map((count) => [count, `${count}+ ${noun}`]);
  selects.push(select("min_ratings", usual("Any popularity", card.filters.min_ratings), counts));
  if (card.latest != null) {
    const spans = [
      ["7d", "week"],
      ["30d", "month"],
      ["365d", "year"],
    ].map(([span, name]) => [span, `Active in the last ${name}`]);
    selects.push(select("active_within", usual("Any time", card.filters.active_within), spans));
  }
  const element = h(
    "div.filters",
    { role: "group", "aria-label": "Filters" },
    selects.map(([, control]) => control),
  );
  element.values = () => {
    const filters = {};
    for (const [key, { value }] of selects.filter(([, control]) => control.value)) {
      if (key.startsWith("where ")) (filters.where ??= []).push(value);
      else filters[key] = key === "min_ratings" ? Number(value) : value;
    }
    return filters;
  };
  return element;
}
