// The map's colour scale: its ends, which can be locked or typed, and how much lies beyond them.

import { field, parseNumber } from "./inputs.js";
import { $, percent, press, short, write } from "./page.js";
import { set, state, watch } from "./state.js";
import { mode, scaleName } from "./view.js";

const shown = () => (state.picture?.mode === mode() ? state.picture.scale : null);
const locked = () => state.scales[scaleName()];
const ends = () => locked() ?? (shown() && [shown().low, shown().high].map((end) => Number(short(end))));
const lock = (span) => set({ scales: { ...state.scales, [scaleName()]: span } });

["scale-low", "scale-high"].forEach((id, end) =>
  field(id, () => ends()?.[end], (text) => {
    const span = ends().with(end, parseNumber(text, "the scale's end"));
    if (span[0] >= span[1]) throw new Error(`the scale's low end must be below its high end, not ${span.join(" and ")}`);
    lock(span);
  }));

$("scale-lock").onclick = () => lock(locked() ? undefined : [shown().low, shown().high].map((end) => Number(short(end, 4))));

watch(() => {
  const scale = shown();
  $("scale").hidden = !scale;
  if (!scale) return;
  press($("scale-lock"), locked());
  $("scale-low").disabled = mode() === "rgb"; // black is black
  $("ramp").style.background = `linear-gradient(90deg, ${scale.colours.map((rgb) => `rgb(${rgb})`)})`;
  write("scale-unit", scale.unit);
  write("below", scale.below ? `${percent(scale.below)} below` : "");
  write("above", scale.above ? `${percent(scale.above)} above` : "");
});
