// A list of recommendations, with what each entry came from.

import { blank, note, tag } from "./dom.js";
import { brief, exact } from "./format.js";
import { verdicts } from "./picks.js";
import { because } from "./reasons.js";
import { figure, shareOfBest } from "./rows.js";
import { rankedItems } from "./shelves.js";

// For each `source` but the model itself: its tag, and what that means.
const SOURCES = {
  new: ["New", "No user has had it yet, so it is judged by its catalogue entry."],
  content: ["By catalogue", "The model has too little to go on, so it is judged by its catalogue entry."],
  segment: ["Segment", "Not from the history: it is popular with people who have the same attributes."],
  popular: ["Popular", "Not from the history: it is popular with everyone."],
};

const isFallback = (entry) => entry.source === "popular" || entry.source === "segment";

// `who` is "you" or "they".
export async function recommendations(card, entries, { who, query, signal }) {
  if (!entries.length)
    return blank("Nothing to recommend", "No item passes these filters. Try loosening them.");
  const sources = new Set(entries.map((entry) => entry.source));
  const isPlain = sources.size === 1 && sources.has("popular");
  const [ofScore, ofPopularity] = ["score", "popularity"].map((field) => shareOfBest(entries, field));
  const fans = card.scale ? "likes" : "users";

  function measure(entry) {
    if (!isFallback(entry)) return entry.score > 0 && figure(brief(entry.score), "score", ofScore(entry));
    const count = entry.popularity < 1 ? entry.popularity : Math.round(entry.popularity);
    return figure(exact(count), count === 1 ? fans.slice(0, -1) : fans, ofPopularity(entry));
  }

  const describe = (entry) => ({
    tags: !isPlain && entry.source !== "model" && sourceTag(entry.source),
    line: !isFallback(entry) && because(card, entry, who),
    aside: [measure(entry), who === "you" && verdicts(card, entry)],
  });
  const tagged = Object.keys(SOURCES).filter((source) => sources.has(source) && !isPlain);
  const isWeighed = entries.some((entry) => !Number.isInteger(entry.popularity ?? 0));
  return [
    await rankedItems(card, entries, { query, signal, describe }),
    note(
      sources.has("model") && "A score is how strongly the model suggests an item. It is not a rating.",
      ...tagged.map((source) => [sourceTag(source), SOURCES[source][1]]),
      isWeighed && `The counts of ${fans} are weighed, such as by how recent they are.`,
    ),
  ];
}

const sourceTag = (source) => tag(...SOURCES[source], source === "new");

// The heading for a list that the fallback made by itself, if this is one.
export function fallbackHeading(entries) {
  if (!entries.length || !entries.every((entry) => isFallback(entry) || entry.source === "new")) return null;
  if (entries.some((entry) => entry.source === "segment")) return "Popular with similar people";
  return entries.some(isFallback) ? "Popular with everyone" : null;
}
