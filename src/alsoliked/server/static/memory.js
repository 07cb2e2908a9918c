// What the browser keeps for the page. It may refuse storage; then things last until the page is reloaded.

function memoryIn(storage) {
  const unstored = new Map();
  return {
    get(name) {
      try {
        return unstored.get(name) ?? JSON.parse(window[storage].getItem(`alsoliked.${name}`));
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        window[storage].setItem(`alsoliked.${name}`, JSON.stringify(value));
        unstored.delete(name);
      } catch {
        unstored.set(name, value);
      }
    },
  };
}

export const thisTab = memoryIn("sessionStorage");
export const allTabs = memoryIn("localStorage");
