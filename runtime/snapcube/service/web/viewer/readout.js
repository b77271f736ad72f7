// What lies under the pointer, in words.

import { $, short, write } from "./page.js";
import { state, watch } from "./state.js";
import { nearestBand } from "./view.js";

const BY_POINTER = "Click for a pixel's spectrum, drag for an area's mean, and scroll or pinch to zoom.";
const BY_KEYS = "Arrows move, Shift drags an area, Ctrl strides, Enter picks, + and − zoom.";
const ON_RAW = "Click a spot to see it at 1:1 in every aperture.";

function words({ at, label, value, spectrum, bands_nm, is_valid }) {
  const { wavelengths_nm: grid, scale, quantity } = state.picture;
  const amount = typeof value === "number" ? (Number.isInteger(value) ? value : short(value, 4)) + (scale?.unit ?? "") : (value ?? "undefined");
  const peak = spectrum && grid[spectrum.indexOf(Math.max(...spectrum))];
  const reading = (nm) => `${short(spectrum[nearestBand(nm)])} at ${short(nm, 4)} nm`;
  const readings = bands_nm?.length ? `${quantity} ${bands_nm.map(reading).join(", ")}` : spectrum && `peak ${reading(peak)}`;
  return [`x ${at[0]}, y ${at[1]}`, label && `${label} ${amount}`, readings, is_valid === false && "invalid"];
}

function show({ picture, pointer }) {
  const hint = $("stage").matches(":focus-visible") ? BY_KEYS : picture?.boxes ? ON_RAW : BY_POINTER;
  const under = pointer && picture?.pointer;
  write("readout", under ? words(under).filter(Boolean).join(" · ") : hint);
  $("readout").className = under ? "" : "dim";
  $("readout").ariaLive = hint === BY_KEYS && (state.held || state.replay) ? "polite" : "off";
}

watch(show);
$("stage").addEventListener("focus", () => show(state));
