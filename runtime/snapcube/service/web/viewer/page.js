// Small helpers for the page. Text from users and from the server only ever goes into text nodes.

export const $ = (id) => document.getElementById(id);

// Okabe and Ito's colour-safe set, lightened for a dark page.
const INKS = ["#56b4e9", "#ff8a3d", "#2fd3a0", "#f08fc5", "#f0e442", "#a99bff", "#ff6b6b", "#d8dce4"];
export const MAX_PICKS = INKS.length;
export const ink = (number) => INKS[(number - 1) % INKS.length];

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const short = (value, digits = 3) => String(Number(value.toPrecision(digits)));
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const counted = (count, noun, plural = `${noun}s`) => `${count} ${count === 1 ? noun : plural}`;
export const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
export const press = (button, on) => button.setAttribute("aria-pressed", Boolean(on));

/** The local time, with the date unless that is today. */
export function when(timestamp) {
  const date = new Date(1000 * timestamp);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/** Leaves the node alone if the text is the same, so that a selection or a screen reader is not disturbed. */
export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export const writeLines = (id, lines) => write(id, lines.filter(Boolean).map(sentence).join("\n"));

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

export function swatch(colour) {
  const made = element("i", { className: "swatch" });
  made.style.background = colour;
  return made;
}

/** A cleared context that draws in CSS pixels, and is sharp on any screen. */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}

export function saveAs(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

let toastTimer;
export function toast(text, isBad = false) {
  Object.assign($("toast"), { textContent: sentence(text), className: isBad ? "bad" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), isBad ? 9000 : 5000);
}
