// What is growing, among everyone or in a segment.

import { ask } from "./api.js";
import { blank, h, intro, note, tag, why } from "./dom.js";
import { counted, day, span, times } from "./format.js";
import { verdicts } from "./picks.js";
import { figure, shareOfBest } from "./rows.js";
import { rankedItems, shelfPanel } from "./shelves.js";

const EVERYONE = ["Everyone", "The segment has too few trends of its own, so this one is everyone's."];

export function trendingView(card) {
  async function load(query, signal) {
    const entries = await ask("trending", { query: { ...query, n: 20 }, signal });
    if (!entries.length)
      return blank(
        "Nothing is trending",
        "No item that passes the filters grows by more than chance would explain.",
      );
    const share = shareOfBest(entries, "growth");
    const isBorrowed = (entry) => entry.source === "everyone";
    const describe = (entry) => ({
      tags: isBorrowed(entry) && tag(...EVERYONE),
      line: why(
        counted(entry.users, "user"),
        entry.days ? ` in the last ${span(entry.days)}` : " lately",
      ),
      aside: [figure(times(entry.growth), "growth", share(entry)), verdicts(card, entry)],
    });
    return [
      await rankedItems(card, entries, { query, signal, describe }),
      note(
        "Growth is an item's share of the period, over its share before. The surest rise comes first.",
        entries.some(isBorrowed) && [tag(...EVERYONE), EVERYONE[1]],
      ),
    ];
  }
  const title = card.latest == null ? "Rising" : `Rising, up to ${day(card.latest)}`;
  const content = h(
    "div",
    {},
    intro("Trending", "What is growing by more than chance would explain."),
    shelfPanel(card, [{ title, takes: { segments: true }, load }]),
  );
  return { title: "Trending", content };
}
