// Chooses the view by the address, and asks for the API key where the server wants one.

import { ask, memory } from "./api.js";
import { discoverView } from "./discover.js";
import { failure, fill, h } from "./dom.js";
import { itemView } from "./item.js";
import { modelView } from "./model.js";
import { userView } from "./user.js";

const main = document.querySelector("main");
const VIEWS = new Map([
  ["item", itemView],
  ["user", userView],
  ["model", modelView],
]);
let latest;

async function show(event) {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const [, name, ...rest] = location.hash.split("/");
  const section = name === "user" || name === "model" ? name : "discover";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.section === section ? "page" : null;
  }
  try {
    const card = await ask("model", { signal }); // each time, since the model may have been swapped
    document.getElementById("model-name").textContent = card.name;
    document.title = `${card.name} · alsoliked`;
    fill(main, (VIEWS.get(name) ?? discoverView)(card, decodeURIComponent(rest.join("/"))));
  } catch (error) {
    if (signal.aborted || error.status === 401) return;
    fill(main, h("section.panel.alone", {}, failure(error, show)));
  }
  if (event) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function askForKey() {
  const input = h("input", {
    type: "password",
    autocomplete: "off",
    "aria-label": "API key",
    placeholder: "API key",
    required: true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    memory.set("key", input.value.trim());
    show(event);
  };
  const content = h(
    "div.blank",
    {},
    h("h1", {}, "This server needs its API key"),
    h(
      "p",
      {},
      "It is the value of ",
      h("code", {}, "ALSOLIKED_API_KEY"),
      " where the server runs. It is kept until you close this tab.",
    ),
    h("form.inline", { onsubmit }, h("label.field", {}, input), h("button.strong", {}, "Unlock")),
    memory.get("key") && h("p.wrong", { role: "alert" }, "That key was refused."),
  );
  fill(main, h("section.panel.alone", {}, content));
  input.focus();
}

addEventListener("hashchange", show);
addEventListener("keyneeded", askForKey);
addEventListener("keydown", (event) => {
  const field = main.querySelector(".field input");
  const isTyping = event.target.matches(".field input, select");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !field) return;
  event.preventDefault();
  field.select();
  field.focus();
});
show();
