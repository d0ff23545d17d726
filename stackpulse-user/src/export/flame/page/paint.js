// Colours.

/** @type {Record<string, {text: string, hsl: number[]}>} */
export const PAINTS = {
  native: { text: "user", hsl: [21, 92, 71] },
  inlined: { text: "inlined", hsl: [46, 88, 71] },
  kernel: { text: "kernel", hsl: [207, 72, 74] },
  jit: { text: "JIT", hsl: [140, 48, 68] },
  interpreted: { text: "interpreted", hsl: [272, 62, 79] },
  wait: { text: "waiting", hsl: [178, 38, 68] },
  marker: { text: "missing frames", hsl: [220, 8, 78] },
};

export function isDark() {
  return document.documentElement.classList.contains("dark");
}

/** @param {string} name A custom property of the style sheet. */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** A function has its own shade of its paint. @param {string} paint @param {string} name */
export function colour(paint, name = "") {
  let hash = 27;
  for (let at = 0; at < name.length; at++) hash = (Math.imul(hash, 31) + name.charCodeAt(at)) >>> 0;
  const [hue, saturation, lightness] = PAINTS[paint].hsl;
  const [duller, darker] = isDark() ? [0.82, 9] : [1, 0];
  return `hsl(${hue + (hash % 17) - 8} ${saturation * duller}% ${lightness + (hash % 7) - 3 - darker}%)`;
}

/** Red for growth, blue for shrinkage, grey for noise. @param {import("./noise.js").Change} change */
export function shade({ before, after, noise }) {
  if (Math.abs(after - before) <= noise) return isDark() ? "#8f96a3" : "#d9dce1";
  const strength = Math.abs(after - before) / Math.max(before, after);
  return `hsl(${after > before ? 4 : 214} 88% ${(isDark() ? 80 : 86) - 22 * strength}%)`;
}

/**
 * Sizes a canvas for the screen's pixels, and clears it.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
export function surface(canvas, width, height) {
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    [canvas.width, canvas.height] = [across, down];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}
