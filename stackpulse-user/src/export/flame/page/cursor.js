// The box that the mouse or the keyboard points at, with its outline and its tooltip.

import { byId } from "./dom.js";

/** @typedef {import("./boxes.js").Box} Box */
/** @typedef {import("./graph.js").Point} Point */

export class Cursor {
  /** @type {Box | undefined} */
  box;
  /** Where the mouse is, while it leads the cursor. @type {Point | undefined} */
  #mouse;
  #graph;
  #describe;

  /** @param {import("./graph.js").Graph} graph @param {(box: Box) => Node[]} describe */
  constructor(graph, describe) {
    this.#graph = graph;
    this.#describe = describe;
    graph.canvas.addEventListener("pointermove", ({ pointerType, clientX, clientY }) => {
      // A finger would hide the tooltip. Its tap zooms, which tells the same below the graph.
      if (pointerType === "touch") return;
      this.#mouse = { clientX, clientY };
      this.refresh();
    });
    graph.canvas.addEventListener("pointerleave", () => this.#mouse && this.moveTo(undefined));
    document.addEventListener("scroll", () => this.refresh(), { capture: true });
  }

  /** @param {Box | undefined} box @param {number} [margin] Rows to show around it. */
  moveTo(box, margin = 0) {
    [this.box, this.#mouse] = [box, undefined];
    if (box) this.#graph.reveal(box, margin);
    this.refresh();
  }

  /** To be called whenever the boxes have moved. */
  refresh() {
    const graph = this.#graph;
    if (this.#mouse) this.box = graph.boxAt(this.#mouse);
    else if (this.box && !graph.layout.placeOf(this.box)) this.box = undefined;
    graph.outline(this.box);
    graph.canvas.style.cursor = this.box ? "pointer" : "";
    const [tooltip, at] = [byId("tooltip"), this.box && (this.#mouse ?? graph.pointOf(this.box))];
    tooltip.hidden = !at;
    if (!this.box || !at) return;
    tooltip.replaceChildren(...this.#describe(this.box));
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const x = Math.max(Math.min(at.clientX + 14, innerWidth - width - 8), 0);
    const y = at.clientY + 18 + height < innerHeight ? at.clientY + 18 : at.clientY - height - 12;
    tooltip.style.translate = `${x}px ${Math.max(y, 0)}px`;
  }
}
