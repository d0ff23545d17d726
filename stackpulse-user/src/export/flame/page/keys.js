// What each button and key does.

import { byId } from "./dom.js";

/** @typedef {import("./viewer.js").Viewer} Viewer */

/** @param {Viewer} viewer */
export function connectControls(viewer) {
  const { field } = viewer.finder;
  const actions = {
    previous: () => viewer.jump(-1),
    next: () => viewer.jump(1),
    side: () => viewer.toggleSide(),
    invert: () => viewer.toggleInvert(),
    around: () => viewer.toggleAround(),
    "around-zoomed": () => viewer.toggleAround(viewer.zoom),
    "toggle-lanes": () => viewer.go({ lanes: viewer.lanes.isShown ? "0" : "1" }),
    "show-code": () => viewer.toggleCode(),
    reset: () => viewer.reset(),
    theme: () => {
      document.documentElement.classList.toggle("dark");
      viewer.repaint();
    },
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  field.addEventListener("input", () => viewer.go({ search: field.value }, "typing"));
  viewer.graph.scroller.addEventListener("keyup", ({ key }) => {
    if (key === "Tab" && !viewer.cursor.box) viewer.cursor.moveTo(viewer.zoom);
  });
  viewer.graph.scroller.addEventListener("blur", () => viewer.cursor.moveTo(undefined));
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const action = (event.target === field ? keyInField : keyOnPage)(viewer, event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** @param {Viewer} viewer @param {KeyboardEvent} event */
function keyInField(viewer, { key, shiftKey }) {
  return {
    Enter: () => viewer.jump(shiftKey ? -1 : 1),
    ArrowDown: () => moveCursor(viewer, ""),
    Escape: () => {
      viewer.steps.dropSearch();
      viewer.graph.scroller.focus();
    },
  }[key];
}

/** @param {Viewer} viewer @param {KeyboardEvent} event */
function keyOnPage(viewer, { key, target }) {
  const { cursor, graph } = viewer;
  // Arrows move among the streams' radio buttons.
  if (key.startsWith("Arrow"))
    return target instanceof HTMLInputElement ? undefined : () => moveCursor(viewer, key);
  if (key === "Enter" && (target === graph.scroller || target === document.body))
    return () => viewer.zoomTo(cursor.box);
  const id = { i: "invert", t: "theme", b: "side", n: "next", N: "previous", 0: "reset" }[key];
  if (id) return byId(id).hidden ? undefined : () => byId(id).click();
  return {
    "/": () => {
      viewer.finder.field.focus();
      viewer.finder.field.select();
    },
    a: () => viewer.toggleCode(),
    c: () => viewer.toggleAround(cursor.box),
    l: () => byId("toggle-lanes").click(),
    s: () => viewer.nextStream(),
    Escape: () => viewer.threadMenu.close() || viewer.steps.undo(),
  }[key];
}

/** @param {Viewer} viewer @param {string} key An arrow, or nothing to stay. */
function moveCursor({ cursor, graph, zoom }, key) {
  const { box } = cursor;
  graph.scroller.focus();
  cursor.moveTo((box && key ? graph.layout.neighbour(box, key) : undefined) ?? box ?? zoom);
}
