// Starts the page on the streams that it holds.

import { byId } from "./dom.js";
import { connectControls } from "./keys.js";
import { Viewer } from "./viewer.js";

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
document.documentElement.classList.toggle("dark", darkScheme.matches);
export const pageViewer = new Viewer(JSON.parse(byId("data").textContent));
connectControls(pageViewer);
darkScheme.addEventListener("change", () => {
  document.documentElement.classList.toggle("dark", darkScheme.matches);
  pageViewer.repaint();
});
