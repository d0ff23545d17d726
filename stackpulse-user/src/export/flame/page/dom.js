// Finds and makes elements. Names come from the target, so they only ever become text nodes.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {...(string | Node)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} className @param {() => void} onClick @param {...(string | Node)} children */
export function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/**
 * Keeps the arrow keys within a list, where Up and Down move the focus from row to row.
 * @param {HTMLElement} list @param {string} selector What takes the focus in each row.
 */
export function moveFocusByArrows(list, selector) {
  list.addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    if (list instanceof HTMLDetailsElement && !list.open) return;
    event.stopPropagation();
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = /** @type {HTMLElement[]} */ ([...list.querySelectorAll(selector)]);
    const row = document.activeElement?.closest(".row");
    stops[stops.findIndex((stop) => row?.contains(stop)) + step]?.focus();
  });
}
