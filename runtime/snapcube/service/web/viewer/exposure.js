// Exposure, gain and the trigger.

import { attempt, command, field, parseNumber } from "./inputs.js";
import { request } from "./link.js";
import { $, clamp, short } from "./page.js";
import { state, watch } from "./state.js";

const LONGEST_SLIDER_US = 1e6; // longer exposures can still be typed

const settings = () => state.status?.source.settings ?? {};
const limits = () => state.status?.source.limits ?? {};
const inMs = (us) => Number(short(us / 1000, 6));
const expose = (us) => request("exposure", { exposure_us: clamp(us, ...limits().exposure_us) });

let slidUs = null; // while the slider is held

field("exposure", () => settings().exposure_us && inMs(slidUs ?? settings().exposure_us), (text) =>
  expose(1000 * parseNumber(text, "the exposure", limits().exposure_us.map(inMs), " ms")));
field("gain", () => short(settings().gain_db ?? 0), (text) =>
  request("exposure", { gain_db: parseNumber(text, "the gain", limits().gain_db, " dB") }));
command("trigger", () => request("trigger", {}));

const slider = $("exposure-slider");
slider.oninput = () => {
  slidUs = clamp(Number(short(10 ** slider.value)), ...limits().exposure_us);
  $("exposure").value = inMs(slidUs);
};
slider.onchange = () => {
  const us = slidUs;
  attempt(slider.id, () => expose(us)).then(() => slidUs === us && (slidUs = null));
};
slider.onpointercancel = slider.onblur = () => (slidUs = null);

watch(() => {
  const { exposure_us: us, gain_db: gain, trigger } = settings();
  const hasExposure = Boolean(us && limits().exposure_us);
  $("exposure").disabled = slider.disabled = !hasExposure;
  $("gain-field").hidden = gain == null;
  $("trigger").hidden = trigger !== "Software";
  if (!hasExposure || slidUs) return;
  const [shortest, longest] = limits().exposure_us;
  const [min, max] = [Math.max(shortest, 1), Math.min(longest, LONGEST_SLIDER_US)].map(Math.log10);
  Object.assign(slider, { min, max, value: Math.log10(us), ariaValueText: `${inMs(us)} ms` });
});
