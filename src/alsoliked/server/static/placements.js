// The placements: a list of them, and for each an editor beside a preview of what it would show.

import { addressOf } from "./address.js";
import { ask, inPath } from "./api.js";
import { announce, blank, fill, h, intro, panel, tag } from "./dom.js";
import { capitalised, counted } from "./format.js";
import { pinsPanel } from "./placement-pins.js";
import { previewPanel } from "./placement-preview.js";
import { fieldsOf, inFormWords, ON_A_CARD, SHELVES, settingsPanel } from "./placement-settings.js";
import { snippetPanel } from "./placement-snippet.js";
import { row } from "./rows.js";
import { visit } from "./visit.js";

export async function placementsView(card, name, signal) {
  const all = new Map(Object.entries(await ask("placements", { signal })));
  if (!name) return { title: "Placements", content: overview(all) };
  const site = await ask("widget", { signal });
  return { title: `Placement ${name}`, content: editor(card, site, name, all.get(name)) };
}

function overview(all) {
  const input = h("input", {
    "aria-label": "Name of a new placement",
    "data-key": "name",
    placeholder: "A name, such as home",
    pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]*",
    title: "Letters, digits, dots, - and _, with no spaces",
    required: true,
    autocomplete: "off",
    autocapitalize: "off",
    maxlength: 64,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = addressOf("placement", input.value);
  };
  const form = h("form.inline", { onsubmit }, h("label.field", {}, input), h("button.strong", {}, "Create"));
  const rows = [...all].map(([name, { title, shelf = "recommend", pin, experiment }]) =>
    row({
      name: h("a", { href: addressOf("placement", name), "data-key": name }, name),
      lines: h("div.facts", {}, title && [h("q", {}, title), " · "], SHELVES[shelf]),
      aside: [experiment && tag("Experiment", null, true), pin?.length > 0 && tag(counted(pin.length, "pin"))],
    }),
  );
  const list = rows.length
    ? h("ul.rows.first", { "aria-label": "Placements" }, rows)
    : blank("No placements yet", "Name one after its place on your site, such as home or cart.");
  const lead = "The shelves on your site. Change them here, and the site follows at once.";
  return h("div", {}, intro("Placements", lead, form), h("section.panel", {}, list));
}

// The settings as they are being edited. They belong to the visit, so Back and a reload bring them back.
// It sends "change" after each `set`, which removes a setting that is empty.
function draftOf(settings) {
  const draft = Object.assign(new EventTarget(), { settings });
  draft.set = (name, value) => {
    if (value == null || value.length === 0) delete settings[name];
    else settings[name] = value;
    visit.unsaved = settings;
    draft.dispatchEvent(new Event("change"));
  };
  return draft;
}

function experimentNotice(name) {
  const results = h("a", { href: addressOf("results", name) }, "See its results");
  const effect = "Most changes go for all its versions. You are told before you save one that restarts it. ";
  return h("p.notice", {}, h("strong", {}, "An experiment is running. "), effect, results);
}

// What the arms compare, as text. The server starts the experiment afresh when this changes.
function compared(experiment, settings) {
  const arms = Object.values(experiment?.arms ?? {});
  const names = ["model", ...arms.flatMap(Object.keys)].filter((name) => name !== "shelf");
  const valuesOf = ({ shelf, ...others }) => [shelf ?? "recommend", names.map((name) => others[name])];
  return JSON.stringify(arms.map((arm) => valuesOf({ ...settings, ...arm })));
}

// `saved` is undefined until the placement exists.
function editor(card, site, name, saved) {
  const path = `placements/${inPath(name)}`;
  const fields = fieldsOf(card).filter((field) => ON_A_CARD.includes(field));
  const { experiment, ...own } = saved ?? { shelf: "recommend", n: 6, fields };
  let comparedNow = compared(experiment, own);
  const draft = draftOf(visit.unsaved ?? own);
  const bar = h("div.savebar");
  let exists = Boolean(saved);

  const button = (style, label, onclick) => h(`button.${style}`, { "data-key": label, onclick }, label);
  const attempt = (action) => () => action().catch((error) => showState(inFormWords(error)));

  function showState(error) {
    const unsaved = exists ? "Changes not saved yet" : "New, and not saved yet";
    const state = exists && !visit.unsaved ? "Saved. Your site uses these settings." : unsaved;
    const restarts = compared(experiment, draft.settings) !== comparedNow;
    const warning = error?.message ?? (restarts && "Saving this restarts the experiment from zero.");
    fill(
      bar,
      warning ? h("p.wrong", { role: "alert" }, capitalised(warning)) : h("p", {}, state),
      exists && button("plain", "Delete", askToDelete),
      exists && visit.unsaved && button("plain", "Discard", discard),
      button("strong", "Save", attempt(save)),
    );
  }

  async function save() {
    const sent = JSON.stringify(draft.settings);
    // The experiment is no part of the draft, since it may have been started or stopped since the draft began.
    const present = (await ask("placements"))[name];
    const stored = await ask(path, { method: "PUT", body: { ...draft.settings, experiment: present?.experiment } });
    comparedNow = compared(experiment, stored);
    exists = true;
    if (sent === JSON.stringify(draft.settings)) delete visit.unsaved;
    showState();
    announce("Saved");
  }

  function discard() {
    delete visit.unsaved;
    dispatchEvent(new Event("popstate"));
  }

  function askToDelete() {
    fill(
      bar,
      h("p.wrong", { role: "alert" }, "Delete it? The shelf disappears from your site."),
      button("plain", "Keep it", () => showState()),
      button("strong", "Yes, delete", attempt(remove)),
    );
  }

  async function remove() {
    await ask(path, { method: "DELETE" });
    delete visit.unsaved;
    location.hash = "#/placement";
  }

  draft.addEventListener("change", () => showState());
  showState();
  const back = h("a", { href: "#/placement" }, "← All placements");
  const settings = h("div.stack", {}, settingsPanel(card, draft), pinsPanel(card, draft));
  const results = h("div.stack", {}, previewPanel(card, name, draft), snippetPanel(site, name, draft));
  const notice = experiment && experimentNotice(name);
  return h("div", {}, intro(name, back), notice, h("div.columns.even", {}, settings, results), bar);
}
