// Starting an experiment, adopting its winner and stopping it. Each is one change of the placement's settings.

import { ask, inPath } from "./api.js";
import { announce, fill, h, panel } from "./dom.js";
import { capitalised } from "./format.js";
import { canFill, inFormWords, labelled, SHELVES } from "./placement-settings.js";
import { visit } from "./visit.js";

const METRICS = { orders: "Orders", revenue: "Revenue", clicks: "Clicks" };
const CONTROLS = { popular: "Popular items", none: "No shelf at all" };

// Saves what `change` makes of the placement's present settings, which may be newer than this page.
// Then it shows the page afresh, with the `news` at its top.
async function changePlacement(name, change, news) {
  const path = `placements/${inPath(name)}`;
  await ask(path, { method: "PUT", body: change(await ask(path)) });
  announce(news);
  visit.news = news;
  dispatchEvent(new Event("popstate"));
}

const complaint = (error) => h("p.wrong", { role: "alert" }, capitalised(inFormWords(error).message));

// What the placement can be compared with. Each has a `label`, and `arms` of which the first is the control.
function comparisons(card, { shelf = "recommend", model }) {
  const controls = Object.entries(CONTROLS)
    .filter(([other]) => other !== shelf)
    .map(([other, label]) => ({ label, arms: { [other]: { shelf: other }, current: {} } }));
  const shelves = Object.entries(SHELVES)
    .filter(([other]) => other !== shelf && !(other in CONTROLS) && canFill(card, other))
    .map(([other, text]) => ({
      label: `Another shelf: ${text}`,
      arms: { current: {}, [other]: { shelf: other } },
    }));
  const models = card.models
    .map(({ name }) => name)
    .filter((other) => other !== model)
    .map((other) => ({
      label: `Another model: ${other}`,
      arms: { current: {}, [`model-${other}`.slice(0, 64)]: { model: other } },
    }));
  const main = model ? [{ label: "The main model", arms: { current: {}, "main-model": { model: null } } }] : [];
  return [...controls, ...shelves, ...main, ...models];
}

// Today's date, with a number after it if an earlier experiment has that name.
function freshName(earlier) {
  const today = new Date().toISOString().slice(0, 10);
  const namesakes = earlier.filter(({ name }) => name.startsWith(today)).length;
  return namesakes ? `${today}-${namesakes + 1}` : today;
}

export function startPanel(card, results, settings) {
  const choices = comparisons(card, settings);
  const menu = (options) => h("select", {}, options.map(([value, text]) => h("option", { value }, text)));
  const rival = menu(choices.map(({ label }, place) => [place, label]));
  const metric = menu(Object.entries(METRICS));
  const interleave = h("input", { type: "checkbox" });
  const status = h("div.savebar.still");

  // A shelf that is not there has no items to mix in, and none to click.
  function offerWhatWorks() {
    const arms = Object.values(choices[rival.value].arms);
    const hasNoShelf = arms.some((arm) => (arm.shelf ?? settings.shelf) === "none");
    interleave.disabled = metric.querySelector("[value=clicks]").disabled = hasNoShelf;
    if (hasNoShelf) interleave.checked = false;
    if (hasNoShelf && metric.value === "clicks") metric.value = "orders";
    const who = interleave.checked
      ? "Every visitor will see items of both."
      : "Half of your visitors will see each version.";
    showStatus(h("p", {}, `${who} Look as often as you like: that does not spoil the result.`));
  }

  const showStatus = (words) =>
    fill(status, words, h("button.strong", { "data-key": "start" }, "Start the experiment"));

  function onsubmit(event) {
    event.preventDefault();
    const experiment = {
      name: freshName(results.earlier_experiments),
      metric: metric.value,
      arms: choices[rival.value].arms,
      ...(interleave.checked && { interleave: true }),
    };
    const change = (present) => ({ ...present, experiment });
    changePlacement(results.placement, change, "The experiment has started.").catch((error) =>
      showStatus(complaint(error)),
    );
  }

  offerWhatWorks();
  const mixing = h(
    "fieldset",
    {},
    h("label", {}, interleave, "Mix both in each list (interleave)"),
    h("small", {}, "It tells sooner which items people prefer, but not how much more your shop earns."),
  );
  const fields = h("div.form", {}, labelled("Compare this shelf with", rival), labelled("Judge by", metric), mixing);
  return panel("Find out what it adds", null, h("form", { onsubmit, onchange: offerWhatWorks }, fields, status));
}

// The buttons under a running experiment's verdict. `shown` has the settings that the verdict is about.
export function experimentControls(placement, shown, { winner, arms }) {
  const bar = h("div.savebar.still");
  const button = (style, label, onclick) => h(`button.${style}`, { "data-key": label, onclick }, label);

  const endWith = (overrides, news) => () => {
    function change({ experiment, ...settings }) {
      if (JSON.stringify(experiment) !== JSON.stringify(shown.experiment))
        throw new Error("Somebody has changed the experiment. Reload this page.");
      return { ...settings, ...overrides };
    }
    changePlacement(placement, change, news).catch((error) => offer(complaint(error)));
  };

  function offer(words) {
    const adopted = `Adopted. Everyone now sees “${winner}”.`;
    const advice = winner
      ? `Adopting “${winner}” ends the experiment, and shows that version to everyone.`
      : "Changing the versions starts a new experiment. This one's results stay readable.";
    fill(
      bar,
      words ?? h("p", {}, advice),
      button("plain", "Stop the experiment", askToStop),
      winner && button("strong", "Adopt the winner", endWith(arms[winner].overrides, adopted)),
    );
  }

  function askToStop() {
    fill(
      bar,
      h("p", { role: "alert" }, "Stop it for good? Everyone then sees the placement's own settings."),
      button("plain", "Keep it running", () => offer()),
      button("strong", "Yes, stop", endWith({}, "The experiment has stopped.")),
    );
  }

  offer();
  return bar;
}
