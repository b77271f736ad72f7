// The histogram and focus score of each sub-aperture.

import { Chart } from "./chart.js";
import { $, element, ink, row, short } from "./page.js";
import { reset, set, state, watchValue } from "./state.js";

const chart = new Chart($("histogram"));

$("reset-peaks").onclick = () => reset("peaks");
watchValue(({ oneToOne, spot, grid }) => [oneToOne, spot, grid], () => reset("peaks"));

watchValue(({ picture, peaks }) => [picture?.apertures, peaks], ([apertures]) => {
  if (!apertures) return;
  const peaks = apertures.map(({ focus }, i) => Math.max(focus, state.peaks[i] ?? 0));
  set({ peaks });
  chart.draw({
    xs: apertures[0].histogram.map((_, bin, bins) => (bin * state.picture.full_scale) / (bins.length - 1)),
    lines: apertures.map(({ histogram }, i) => ({ colour: ink(i + 1), values: histogram.map((share) => 100 * share) })),
    xLabel: "Counts",
    yLabel: "Pixels, %",
  });
  $("apertures").replaceChildren(...apertures.map(({ focus, saturated }, i) => {
    const made = row(i + 1, focus.toFixed(1), element("progress", { max: peaks[i] || 1, value: focus }), `${short(100 * saturated)}%`);
    made.firstChild.style.color = ink(i + 1);
    return made;
  }));
});
