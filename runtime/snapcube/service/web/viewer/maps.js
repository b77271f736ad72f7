// Choosing the map, and its options.

import { field, parseNumber, tick } from "./inputs.js";
import { $, percent, press, short, write } from "./page.js";
import { pickLabel } from "./picks.js";
import { set, state, watch, watchValue } from "./state.js";
import { bandNm, isRawOnly, mode, nearestBand, overNm, referencePick, wavelengths } from "./view.js";

const HINTS = {
  uncertainty: "Predicted squared error, summed over bands",
  validity: "Magenta is a guess: clipped, or not seen by every lens",
  parallax: "Shift between neighbouring lenses. Nearer is brighter.",
};

for (const button of $("modes").children) {
  const chosen = button.dataset.mode;
  const panel = { classes: "classes", raw: "spectra" }[chosen]; // which holds what goes with that map
  button.onclick = () => set({ mode: chosen, panel: panel ?? state.panel });
}
tick("mark-invalid", "markInvalid");
tick("mark", "markSaturated");
tick("zoom", "oneToOne");

for (const [id, key, current] of [["band", "bandNm", bandNm], ["over", "overNm", overNm]]) {
  $(id).oninput = () => set({ [key]: wavelengths()[$(id).value] });
  watchValue(() => [wavelengths(), current()], ([grid, nm]) => {
    Object.assign($(id), { max: grid.length - 1, value: nearestBand(nm), ariaValueText: `${nm} nm` });
    write(`${id}-nm`, grid.length ? `${short(nm, 4)} nm` : "");
  });
}

["rows", "columns"].forEach((id, axis) =>
  field(id, () => state.grid[axis], (text) => {
    set({ grid: state.grid.with(axis, Math.round(parseNumber(text, `the ${id}`, [1, 8]))) });
  }));

$("reference").onchange = () => set({ reference: Number($("reference").value) });
watchValue(({ picks }) => [picks, referencePick()?.number], ([picks, chosen]) => {
  $("reference").replaceChildren(...picks.map((pick) => new Option(pickLabel(pick), pick.number, false, pick.number === chosen)));
  $("reference").disabled = !picks.length;
});

field("index", () => state.index, (text) => {
  if (!text.trim()) throw new Error("type an index's name, or an expression such as R700 / R550");
  set({ index: text.trim() });
});
$("indices").onchange = () => set({ index: $("indices").value });
watchValue(({ status, index }) => [status?.indices ?? [], index], ([names, index]) => {
  const own = Object.assign(new Option("Your own", "", false, !names.includes(index)), { disabled: true });
  $("indices").replaceChildren(...names.map((name) => new Option(name, name, false, name === index)), own);
});

watch(({ picture, status }) => {
  for (const button of $("modes").children) {
    press(button, button.dataset.mode === mode());
    button.disabled = button.dataset.mode !== "raw" && isRawOnly();
  }
  for (const option of document.querySelectorAll("[data-for]")) {
    option.hidden = !option.dataset.for.split(" ").includes(mode());
  }
  $("grid").hidden = Boolean(state.replay ? picture?.replay?.has_cube : status?.makes_cubes);
  write("hint", (picture?.mode === mode() && picture.about) || (HINTS[mode()] ?? ""));
  write("invalid", picture?.invalid_fraction == null ? "" : percent(picture.invalid_fraction));
});
