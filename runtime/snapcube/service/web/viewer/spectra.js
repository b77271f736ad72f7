// The spectra of the picks and of the pixel under the pointer, and their export.

import { Chart } from "./chart.js";
import { command, tick } from "./inputs.js";
import { request } from "./link.js";
import { $, ink, saveAs, short, write } from "./page.js";
import { namedPicks, pickName } from "./picks.js";
import { set, state, watch, watchValue } from "./state.js";
import { bandNm, nearestBand, overNm, still } from "./view.js";

const chart = new Chart($("spectra"), (chartNm) => set({ chartNm }));

tick("intervals", "intervals");
command("csv", async () => {
  const { name, text } = await request("spectra", { regions: namedPicks("spectra"), still: still() });
  saveAs(name, text);
});

/** The picks that the last picture has spectra for. It may be from before a change. */
function measured() {
  const { spectra = {}, intervals = {}, guesses = [] } = state.picture ?? {};
  return state.picks
    .filter(({ box }) => spectra[box])
    .map((pick) => ({
      name: pickName(pick),
      colour: ink(pick.number),
      values: spectra[pick.box],
      interval: state.intervals ? intervals[pick.box] : null,
      isDashed: guesses.includes(String(pick.box)),
    }));
}

function plot({ picture, pointer, chartNm }) {
  if (!picture?.spectra) return null;
  const under = pointer && picture.pointer?.spectrum;
  const marks = { band: [bandNm()], ratio: [bandNm(), overNm()] }[picture.mode] ?? [];
  return {
    xs: picture.wavelengths_nm,
    lines: [...measured(), ...(under ? [{ colour: "#fff", values: under, isThin: true }] : [])],
    xLabel: "Wavelength, nm",
    yLabel: picture.quantity === "reflectance" ? "Reflectance" : "Relative radiance",
    empty: "Click or drag on the picture",
    isSpectrum: true,
    marks: chartNm ? [...marks, picture.wavelengths_nm[nearestBand(chartNm)]] : marks,
  };
}

function readings(band) {
  const each = measured().map(({ name, values, interval }) => {
    const range = interval ? ` (${interval.map((ends) => short(ends[band], 2)).join(" to ")})` : "";
    return `${name} ${short(values[band])}${range}`;
  });
  return [`${short(state.picture.wavelengths_nm[band], 4)} nm`, ...each].join(" · ");
}

watchValue(plot, (drawn) => chart.draw(drawn));
watch(({ picks, picture, chartNm }) => {
  $("csv").disabled = !picks.length;
  const note = picture?.guesses?.length ? "Dashed: no pixel of it is valid, so it is a guess" : "";
  write("chart-readout", chartNm && picture?.spectra ? readings(nearestBand(chartNm)) : note);
});
