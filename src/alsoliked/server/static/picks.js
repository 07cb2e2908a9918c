// What the visitor has rated, the latest first. It stays in this browser: exploring stores no event.

import { fill, h, icon } from "./dom.js";
import { nameOf } from "./format.js";
import { allTabs } from "./memory.js";

let place; // of the picks in the browser's memory

export const picks = {
  // One address may serve a shop today and films tomorrow, so each model has picks of its own.
  useThoseOf: (card) => (place = `picks ${location.pathname}${card.name}`),
  all: () => allTabs.get(place) ?? [],
  find: (id) => picks.all().find((pick) => pick.item === String(id)),
  save(all) {
    allTabs.set(place, all);
    showChange();
  },
  set({ item, title }, value) {
    const pick = { item: String(item), title, value };
    const all = picks.all();
    picks.save(picks.find(item) ? all.map((old) => (old.item === pick.item ? pick : old)) : [pick, ...all]);
  },
  remove: (id) => picks.save(picks.all().filter((pick) => pick.item !== String(id))),
};

function showChange() {
  document.querySelectorAll(".verdicts").forEach((buttons) => buttons.redraw());
  document.querySelector("main > *")?.dispatchEvent(new Event("picked"));
}

addEventListener("storage", showChange); // in another tab

// Like and dislike or, where the model knows no ratings, add.
export function verdicts(card, entry) {
  const { scale } = card;
  const choices = scale
    ? [
        ["Like", "like", scale.high, (value) => value >= scale.liked_at],
        ["Dislike", "like", scale.low, (value) => value <= scale.disliked_at],
      ]
    : [["Add", "add", null, () => true]];
  const element = h("div.verdicts");
  element.redraw = () => {
    const pick = picks.find(entry.item);
    const buttons = choices.map(([label, picture, value, holds]) => {
      const isOn = Boolean(pick) && holds(pick.value);
      const properties = {
        title: label,
        "aria-label": `${label} ${nameOf(entry)}`,
        "aria-pressed": String(isOn),
        "data-key": `${label} ${entry.item}`,
        onclick: () => (isOn ? picks.remove(entry.item) : picks.set(entry, value)),
      };
      return h(`button.round.${label.toLowerCase()}`, properties, icon(picture));
    });
    fill(element, buttons);
  };
  element.redraw();
  return element;
}

// Stars for a scale of five, and a slider for any other.
export function ratingControl({ scale }, pick) {
  const label = `Your rating of ${nameOf(pick)}`;
  if (scale.high === 5 && scale.low >= 0 && scale.low <= 1) {
    const stars = [1, 2, 3, 4, 5].map((value) => {
      const properties = {
        type: "radio",
        name: `rating ${pick.item}`,
        checked: value === Math.max(1, Math.round(pick.value)),
        "aria-label": `${value} of 5`,
        "data-key": `${value} ${pick.item}`,
        onchange: () => picks.set(pick, value),
      };
      return h(
        value <= Math.max(1, pick.value) ? "label.lit" : "label",
        {},
        h("input", properties),
        icon("star"),
      );
    });
    return h("div.stars", { role: "radiogroup", "aria-label": label }, stars);
  }
  const shown = h("output", {}, String(pick.value));
  const span = scale.high - scale.low;
  const slider = h("input", {
    type: "range",
    min: scale.low,
    max: scale.high,
    step: Number.isInteger(span) && span > 2 ? 1 : span / 20,
    value: pick.value,
    "aria-label": label,
    "data-key": `rating ${pick.item}`,
    oninput: () => (shown.textContent = slider.value),
    onchange: () => picks.set(pick, Math.min(scale.high, Math.max(scale.low, Number(slider.value)))),
  });
  return h("div.slider", {}, slider, shown);
}
