// The items that a placement always shows (pins) and never shows (bans), and the search that adds them.

import { itemsById } from "./api.js";
import { announce, h, icon, note, panel, region, tag } from "./dom.js";
import { nameOf } from "./format.js";
import { dateInput, labelled } from "./placement-settings.js";
import { row } from "./rows.js";
import { searchBox } from "./search.js";

const isSame = (one, other) => String(one) === String(other);
const pinsOf = (draft) => draft.settings.pin ?? [];
const bansOf = (draft) => [draft.settings.exclude ?? []].flat();

// An item is pinned, banned or neither, so each choice first takes it off both lists.
function choose(draft, item, choice) {
  const pins = pinsOf(draft).filter((pin) => !isSame(pin.item, item));
  const bans = bansOf(draft).filter((ban) => !isSame(ban, item));
  let rank = 1;
  while (pins.some((pin) => pin.rank === rank)) rank++;
  const pin = pinsOf(draft).find((each) => isSame(each.item, item)) ?? { item, rank };
  draft.set("pin", choice === "Pin" ? [...pins, pin] : pins);
  draft.set("exclude", choice === "Ban" ? [...bans, item] : bans);
  draft.dispatchEvent(new Event("chosen"));
}

export function pinAndBan(draft, entry) {
  const button = (choice, done) => {
    const onclick = () => (choose(draft, entry.item, choice), announce(`${nameOf(entry)} is ${done}`));
    const label = `${choice} ${nameOf(entry)}`;
    return h("button.plain", { "aria-label": label, "data-key": `${choice} ${entry.item}`, onclick }, choice);
  };
  const pin = entry.source === "pin" ? button("Unpin", "no longer pinned") : button("Pin", "pinned");
  return h("div.verdicts", {}, pin, button("Ban", "banned"));
}

// A note on the pins that are missing from the rows of a filled shelf, if any are.
export async function missingPinsNote(draft, rows, signal) {
  const isShown = (pin) => rows.some((row) => row.source === "pin" && (row.rank === pin.rank || isSame(row.item, pin.item)));
  const missing = pinsOf(draft).filter((pin) => !isShown(pin));
  const items = await itemsById(missing.map((pin) => pin.item), signal);
  const names = missing.map(({ item }) => nameOf(items.get(String(item)) ?? { item }));
  return names.length > 0 && note(`Pinned, but not shown: ${names.join(", ")}. See the note under “Pin and ban”.`);
}

export function pinsPanel(card, draft) {
  function removeButton(entry) {
    const onclick = () => choose(draft, entry.item, null);
    const properties = { "aria-label": `Remove ${nameOf(entry)}`, title: "Remove", onclick };
    return h("button.round.quiet", { ...properties, "data-key": `remove ${entry.item}` }, icon("remove"));
  }

  function pinControls(pin) {
    const writes = (name, read) => ({
      "data-key": `${name} ${pin.item}`,
      oninput: ({ target }) => {
        pin[name] = target.value ? read(target.value) : undefined;
        draft.set("pin", pinsOf(draft));
      },
    });
    const rank = h("input", { type: "number", min: 1, value: pin.rank, ...writes("rank", Number) });
    const until = dateInput(pin.until, writes("until", String));
    return h("div.form.pin", {}, labelled("Position", rank), labelled("Last day", until));
  }

  const chosen = region(async (signal) => {
    const [pins, bans] = [pinsOf(draft), bansOf(draft)];
    const items = await itemsById([...pins.map((pin) => pin.item), ...bans], signal);
    const rowOf = (item, lines) => {
      const entry = items.get(String(item)) ?? { item };
      return row({ entry, lines, aside: removeButton(entry) });
    };
    const rows = [
      ...pins.map((pin) => rowOf(pin.item, [tag("Pinned", null, true), pinControls(pin)])),
      ...bans.map((item) => rowOf(item, tag("Banned"))),
    ];
    return h("ul.rows", { "aria-label": "Pinned and banned" }, rows);
  });
  draft.addEventListener("chosen", chosen.refresh);
  return panel(
    "Pin and ban",
    null,
    searchBox(card, { actionsFor: (entry) => pinAndBan(draft, entry) }),
    chosen,
    note(
      "A pinned item has its position on its days, unless it fails a rule, is withdrawn, " +
        "is in the cart or on the page already, or the visitor disliked it.",
      "A banned item is never on this shelf.",
    ),
  );
}
