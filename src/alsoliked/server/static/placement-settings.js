// The form for a placement's settings. Settings that it has no control for are kept as they are.

import { h, panel } from "./dom.js";

export const SHELVES = {
  recommend: "Picked for each visitor",
  similar: "Like the item on the page",
  together: "Bought with the item or the cart",
  trending: "Trending now",
  due: "Due to be bought again",
  popular: "Most popular",
  recent: "Viewed lately and not bought",
  none: "Nothing (switched off)",
};
const VARIETIES = [
  ["", "Usual"],
  ["0.25", "A little more"],
  ["0.5", "More"],
  ["1", "As much as possible"],
];
const NEED_DATES = ["trending", "due"];

export const labelled = (label, control, hint) =>
  h("label", {}, h("span", {}, label), control, hint && h("small", {}, hint));

// A date box would show nothing for a moment with a time of day, so that is edited as text.
export const dateInput = (value = "", properties) =>
  h("input", { type: /^(\d{4}-\d\d-\d\d)?$/.test(value ?? "") ? "date" : "text", value, ...properties });

export function settingsPanel(card, site, draft) {
  const { settings } = draft;
  const writes = (name, read = (text) => text) => ({
    "data-key": name,
    oninput: ({ target }) => draft.set(name, target.value.trim() && read(target.value.trim())),
  });

  function menu(name, choices, read) {
    const [value, all] = [String(settings[name] ?? choices[0][0]), new Map(choices)];
    if (!all.has(value)) all.set(value, SHELVES[value] ?? value);
    const options = [...all].map(([each, text]) => h("option", { value: each, selected: each === value }, text));
    return h("select", writes(name, read), options);
  }

  function rules(name, example) {
    const read = (text) => text.split(/\s*\n\s*/);
    const typing = { rows: 2, autocapitalize: "off", spellcheck: "false", placeholder: `e.g. ${example}` };
    return h("textarea", { ...writes(name, read), ...typing }, [settings[name] ?? []].flat().join("\n"));
  }

  function field(column) {
    const onchange = ({ target }) => {
      const others = (settings.fields ?? []).filter((each) => each !== column);
      draft.set("fields", target.checked ? [...others, column] : others);
    };
    const checked = settings.fields?.includes(column);
    return h("label", {}, h("input", { type: "checkbox", checked, onchange }), column);
  }

  const shelves = Object.entries(SHELVES).filter(
    ([shelf]) => !NEED_DATES.includes(shelf) || card.shelves.includes(shelf),
  );
  const columns = card.columns.filter((column) => column !== "title");
  const [facet, [value] = []] = Object.entries(card.facets)[0] ?? ["brand", ["Acme"]];
  const condition = card.amounts.length ? `${card.amounts[0]}>0` : `${facet}=${value}`;
  const amounts = [["", "Nothing"], ...card.amounts.map((column) => [column, `Higher ${column}`])];
  const form = h(
    "div.form",
    {},
    labelled("Heading", h("input", { type: "text", value: settings.title, ...writes("title") })),
    labelled("What it shows", menu("shelf", shelves)),
    labelled("How many items", h("input", { type: "number", min: 1, value: settings.n, ...writes("n", Number) })),
    labelled("Variety", menu("variety", VARIETIES, Number)),
    labelled("First day", dateInput(settings.from, writes("from")), "Empty means from now."),
    labelled("Last day", dateInput(settings.until, writes("until")), "Empty means for good."),
    columns.length > 0 && [
      labelled("Only items where", rules("where", condition), "One rule a line. An item must pass all."),
      labelled("Push up", rules("boost", `${facet}=${value}:2`), "The number after : multiplies the score."),
      labelled("At most", rules("max_per", `${facet}=2`), `So many items with the same ${facet}.`),
      labelled("Favour", menu("weigh_by", amounts), "Weighs each item by a number."),
      h(
        "fieldset",
        {},
        h("legend", {}, "Send to the page"),
        [...new Set([...site.public_columns, ...(settings.fields ?? [])])].map(field),
        h("small", {}, "The widget shows the title, and any price, image and url that you send."),
      ),
    ],
  );
  return panel("Settings", null, form);
}
