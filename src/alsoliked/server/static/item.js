// An item, and its neighbours.

import { ask, itemsById, segment } from "./api.js";
import { blank, fill, h, panel, region, whole } from "./dom.js";
import { facts, filterBar, row, score, searchBox } from "./lists.js";
import { nameOf, verdicts } from "./picks.js";

export function itemView(card, id) {
  const heading = h("h1", {}, "\u00a0");
  const about = region(async (signal) => {
    const [item] = (await itemsById([id], signal)).values();
    fill(heading, h("bdi", {}, item ? nameOf(item) : "Unknown item"));
    if (!item) return blank("Not in this model", "Search for it by name instead.");
    const cells = Object.entries(item.attributes).map(([column, cell]) => [
      column,
      cell.replaceAll("|", ", "),
    ]);
    const pairs = [["id", item.item], [card.scale ? "ratings" : "users", whole(item.interactions)], ...cells];
    return [
      h(
        "dl.pairs",
        {},
        pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, String(value))]),
      ),
      h(
        "div.row",
        {},
        h("div.text.facts", {}, card.scale ? "Your verdict" : "Add to your picks"),
        verdicts(card, item),
      ),
    ];
  });

  const filters = filterBar(card, () => neighbours.refresh());
  const neighbours = region(async (signal) => {
    const found = await ask(`items/${segment(id)}/similar`, { query: filters.values(), signal });
    if (!found.length)
      return blank("No neighbours", "Too few people have this item, or none passes the filters.");
    const details = await itemsById(
      found.map((each) => each.neighbor),
      signal,
    );
    const rows = found.map(({ rank, neighbor, title, score: similarity }) => {
      const entry = { item: neighbor, title };
      const aside = [score(similarity, found[0].score, "Similarity"), verdicts(card, entry)];
      return row({ rank, entry, lines: facts(card, details.get(String(neighbor))), aside });
    });
    return h("ol.rows", {}, rows);
  });

  return h(
    "div",
    {},
    h("div.intro", {}, heading, h("p", {}, h("a", { href: "#/" }, "← Back to your list"))),
    h(
      "div.columns",
      {},
      h(
        "div.stack",
        {},
        panel("About this item", null, about),
        panel("Find another", null, searchBox(card, { target: "a" })),
      ),
      panel(
        card.scale ? "People who liked this also liked" : "People who chose this also chose",
        filters,
        neighbours,
      ),
    ),
  );
}
