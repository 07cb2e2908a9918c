// The first view: rate a few items, and watch the list change.

import { ask } from "./api.js";
import { blank, fill, h, icon, panel, region } from "./dom.js";
import { filterBar, recommendations, row, searchBox } from "./lists.js";
import { nameOf, picks, ratingControl } from "./picks.js";

export function discoverView(card) {
  const startOver = (label) => h("button.plain", { onclick: () => picks.save([]) }, label);
  const filters = filterBar(card, () => list.refresh());
  const [heading, taste, clear] = [h("span"), h("div.picks"), h("span")];

  const list = region(
    async (signal) => {
      const history = picks.all().map(({ item, value }) => ({ item, value }));
      const body = { history, n: 10, explain: true, ...filters.values() };
      const entries = await ask("recommendations", { body, signal });
      const isPersonal = entries.some((entry) => entry.source !== "popular");
      fill(heading, isPersonal || !entries.length ? "Recommended for you" : "Popular with everyone");
      const hint = history.length > 0 && entries.length > 0 && !isPersonal;
      return [
        hint && h("p.note", {}, `Too little to go on so far. ${card.scale ? "Like" : "Add"} a few more.`),
        await recommendations(card, entries, { who: "you", signal }),
      ];
    },
    // Picks made under an earlier model may not suit this one.
    (error) => error.status >= 400 && picks.all().length > 0 && startOver("Clear my picks"),
  );

  function showPicks() {
    const rows = picks.all().map((pick) => {
      const properties = {
        title: "Remove",
        "aria-label": `Remove ${nameOf(pick)}`,
        "data-key": `remove ${pick.item}`,
        onclick: () => picks.remove(pick.item),
      };
      const lines = card.scale && ratingControl(card, pick);
      return row({ entry: pick, lines, aside: h("button.round.quiet", properties, icon("remove")) });
    });
    const advice = `Search above, or ${card.scale ? "like" : "add"} something in the list. Your picks stay in this tab.`;
    fill(
      taste,
      rows.length ? h("ul.rows", { "aria-label": "Your picks" }, rows) : blank("Nothing picked yet", advice),
    );
    fill(clear, rows.length > 0 && startOver("Clear"));
  }

  fill(heading, "Recommended for you");
  showPicks();
  const lead = card.scale ? "Rate a few things you know" : "Pick a few things";
  return h(
    "div",
    { onpicked: () => (showPicks(), list.refresh()) },
    h(
      "div.intro",
      {},
      h("h1", {}, "What would you also like?"),
      h("p", {}, `${lead}, and watch the list change.`),
    ),
    h(
      "div.columns",
      {},
      panel("Your picks", clear, searchBox(card, { target: "button", withVerdicts: true }), taste),
      panel(heading, filters, list),
    ),
  );
}
