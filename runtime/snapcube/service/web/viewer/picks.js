// The points and areas that the user has picked, and their names.

import { $, MAX_PICKS, element, ink, toast } from "./page.js";
import { reset, set, state, watch, watchValue } from "./state.js";

const LONGEST_NAME = 64;

export const pickLabel = ({ name, number }) => name.trim() || String(number);
export const pickName = ({ name, number }) => name.trim() || `Pick ${number}`;

/** The pixel under the pointer, or the area that is being dragged out. */
export function pendingBox() {
  const [[x0, y0], [x1, y1]] = [state.anchor ?? state.pointer, state.pointer];
  return [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0) + 1, Math.abs(y1 - y0) + 1];
}

export function addPick(box) {
  const { picks } = state;
  if (picks.some((pick) => String(pick.box) === String(box))) return; // a double click
  if (picks.length === MAX_PICKS) return toast(`${MAX_PICKS} picks are the most; remove one first`, true);
  let number = 1;
  while (picks.some((pick) => pick.number === number)) number++;
  set({ picks: [...picks, { number, box, name: "" }] });
}

/** Names and boxes, for the service. `purpose` ends the prompt, if there are none. */
export function namedPicks(purpose) {
  if (!state.picks.length) throw new Error(`click or drag on the picture first, to pick ${purpose}`);
  return state.picks.map((pick) => ({ name: pickName(pick), region: pick.box }));
}

function chip({ number, box: [x, y, width, height], name }) {
  const oninput = () => set({ picks: state.picks.map((pick) => (pick.number === number ? { ...pick, name: input.value } : pick)) });
  const onclick = () => set({ picks: state.picks.filter((pick) => pick.number !== number) });
  const input = element("input", { value: name, placeholder: `Pick ${number}`, ariaLabel: `Name of pick ${number}`, maxLength: LONGEST_NAME, oninput });
  const place = `${x}, ${y}${width * height > 1 ? ` · ${width}×${height}` : ""}`;
  const remove = element("button", { ariaLabel: `Remove pick ${number}`, className: "quiet", onclick }, "×");
  const made = element("li", {}, input, element("span", { className: "dim" }, place), remove);
  made.style.borderLeftColor = ink(number);
  return made;
}

$("clear-probes").onclick = () => reset("picks");
// Names are left out, or each key that is typed would rebuild its own field.
watchValue(({ picks }) => picks.map(({ number, box }) => [number, box]), () => $("probes").replaceChildren(...state.picks.map(chip)));
watch(({ picks }) => ($("clear-probes").disabled = !picks.length));
