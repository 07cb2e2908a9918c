// The HTML that shows a placement on a site, and what the server still needs before that works.

import { announce, fill, h, note, panel } from "./dom.js";
import { isAboutAnItem } from "./placement-preview.js";

// The browser writes the tags, so that it escapes whatever their attributes hold.
function snippetOf(site, name, settings) {
  const src = new URL("widget.js", location.href).href;
  const script = h("script", { async: true, src, "data-key": site.public_key });
  const shelf = h("also-liked", { placement: name, item: isAboutAnItem(settings) && "ITEM_ID" });
  return `${script.outerHTML.replace('async=""', "async")}\n${shelf.outerHTML}`;
}

function sitesOf({ origins }) {
  if (origins.includes("*")) return "Any site may show the shelf.";
  const links = origins.map((origin, place) => [place > 0 && ", ", h("a", { href: origin }, origin)]);
  if (links.length) return ["The shelf works on ", links, "."];
  return ["No other site may show the shelf yet. Ask for the server to be started with ", h("code", {}, "--allow-origin"), "."];
}

export function snippetPanel(site, name, draft) {
  const [code, advice] = [h("pre.snippet"), h("div")];
  const copy = h("button.plain", { "data-key": "copy", onclick });

  async function onclick() {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected: press Ctrl+C"; // browsers offer no clipboard to a page on plain HTTP
    }
    announce(copy.textContent);
  }

  function draw() {
    copy.textContent = "Copy";
    code.textContent = snippetOf(site, name, draft.settings);
    const lines = note(
      "Paste it where the shelf should be. A page needs the first line only once.",
      isAboutAnItem(draft.settings) && "Your site must put the id of the page's item in place of ITEM_ID.",
      !draft.settings.fields?.includes("url") && [
        "The cards are not links until you send a url to the page, or the first line has a pattern such as ",
        h("code", {}, 'data-url="/products/{item}"'),
        ".",
      ],
      [
        "Visitors get their own lists once your consent banner sets ",
        h("code", {}, 'data-also-liked-consent="yes"'),
        " on the page's html element.",
      ],
      sitesOf(site),
      site.needs_key &&
        !site.public_key && ["Pages need a key. Ask for ", h("code", {}, "ALSOLIKED_PUBLIC_KEY"), " to be set."],
    );
    fill(advice, lines);
  }

  draft.addEventListener("change", draw);
  draw();
  return panel("Put it on your site", copy, code, advice);
}
