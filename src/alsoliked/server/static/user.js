// A user's history beside their list.

import { ask, segment } from "./api.js";
import { blank, counted, day, fill, h, panel, region, short } from "./dom.js";
import { filterBar, recommendations, row } from "./lists.js";

const addressOf = (id) => `#/user/${encodeURIComponent(id)}`;

export function userView(card, id) {
  const input = h("input", {
    "aria-label": "User id",
    placeholder: "User id",
    value: id,
    required: true,
    autocomplete: "off",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    if (location.hash === addressOf(input.value.trim())) dispatchEvent(new Event("hashchange"));
    else location.hash = addressOf(input.value.trim());
  };
  const intro = h(
    "div.intro.split",
    {},
    h(
      "div",
      {},
      h("h1", {}, id ? ["User ", h("bdi", {}, id)] : "Look up a user"),
      h("p", {}, "What they did, and what they would be shown."),
    ),
    h("form.inline", { onsubmit }, h("label.field", {}, input), h("button.strong", {}, "Show")),
  );
  if (id) return h("div", {}, intro, h("div.columns", {}, historyPanel(card, id), listPanel(card, id)));
  const example = card.example_user;
  const advice =
    example == null
      ? "This model holds no users of its own, but anyone with events has a list."
      : ["Type an id from your data, or try ", h("a", { href: addressOf(example) }, `user ${example}`), "."];
  return h("div", {}, intro, h("section.panel", {}, blank("No user chosen", advice)));
}

function historyPanel({ scale }, id) {
  const total = h("span.facts");
  let n = 10;
  const history = region(async (signal) => {
    const found = await ask(`users/${segment(id)}/history`, { query: { n }, signal });
    fill(total, found.total > 0 && counted(found.total, "item"));
    if (!found.total)
      return blank("No history", "Nothing is known of this user, so they get the popular items.");
    const rows = found.items.map((entry) => {
      const when = [
        entry.live && h("span.tag.live", { title: "Not yet learnt by the model" }, "Live"),
        entry.time != null && day(entry.time),
      ];
      return row({
        entry,
        lines: when.some(Boolean) && h("div.facts", {}, when),
        aside: valueOf(scale, entry.value),
      });
    });
    const more = { "data-key": "more", onclick: () => ((n = Math.min(1000, 5 * n)), history.refresh()) };
    const hasMore = found.total > n && n < 1000;
    return [
      h("ul.rows", { "aria-label": "History" }, rows),
      hasMore && h("button.plain.more", more, "Show more"),
    ];
  });
  return panel("History", total, history);
}

function valueOf(scale, value) {
  if (!scale) return h("span.value", {}, `× ${short(value)}`);
  if (value == null) return h("span.value", {}, "seen");
  const mood = value >= scale.liked_at ? ".liked" : value <= scale.disliked_at ? ".disliked" : "";
  return h(`span.value${mood}`, {}, `${short(value)} / ${short(scale.high)}`);
}

function listPanel(card, id) {
  const filters = filterBar(card, () => list.refresh());
  const heading = h("span", {}, "Their list");
  const list = region(async (signal) => {
    const query = { explain: true, ...filters.values() };
    const entries = await ask(`users/${segment(id)}/recommendations`, { query, signal });
    fill(heading, entries[0]?.source === "popular" ? "Popular with everyone" : "Their list");
    return recommendations(card, entries, { who: "they", signal });
  });
  return panel(heading, filters, list);
}
