// The dark and the white: taking them, which are in force, and the quantity that they give.

import { command, parseNumber } from "./inputs.js";
import { request } from "./link.js";
import { $, press, short, when, writeLines } from "./page.js";
import { set, state, watch } from "./state.js";
import { held } from "./view.js";

function whitePatch() {
  if ($("whole-field").checked) return "all";
  const patch = state.picks.findLast(({ box }) => box[2] * box[3] > 1);
  if (!patch) throw new Error("drag over a white surface in the picture first, or choose Whole field");
  return patch.box;
}

function whiteLevel() {
  try {
    return parseNumber($("level").value, "the white surface's reflectance", [1, 100], "%") / 100;
  } catch (error) {
    $("level").focus();
    throw error;
  }
}

function confirmed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function describe({ timestamp, exposure_us: us, gain_db: gain, patch, level }) {
  const place = patch && `${short(100 * level)}% ${patch === "all" ? "over the whole field" : `at ${patch}`}`;
  const parts = [timestamp ? `taken ${when(timestamp)}` : "taken earlier", place, us && `${short(us / 1000)} ms`, gain && `${short(gain)} dB`];
  return parts.filter(Boolean).join(" · ");
}

function inForce({ references: { dark, white }, has_white, white_is_stale, date }) {
  const own = `the calibration's${date ? `, of ${date}` : ""}`;
  const other = white_is_stale ? "taken for another calibration; take it again" : has_white ? own : "none";
  return [`dark: ${dark ? describe(dark) : own}`, `white: ${white ? describe(white) : other}`];
}

command("dark", () => request("dark", {}).then(() => "took a dark reference"));
command("white", () => request("white", { level: whiteLevel(), patch: whitePatch() }).then(() => "took a white reference"));
command("clear-references", async () => {
  if (!(await confirmed($("confirm-clear")))) return;
  await request("clear-references", {});
  return "back to the calibration's own references";
});
// A replay is this tab's own, so there the switch leaves the camera alone.
for (const [id, on] of [["radiance", false], ["reflectance", true]]) {
  command(id, () => (state.replay ? set({ replay: { ...state.replay, reflectance: on } }) : request("reflectance", { on })));
}

watch(({ status, picture, replay }) => {
  const calibration = status?.calibration;
  const isLive = !held() && !replay;
  // They are taken from new frames, which are not what is on screen.
  for (const id of ["dark", "white", "level", "whole-field"]) $(id).disabled = !calibration || !isLive;
  $("clear-references").hidden = !calibration?.has_references;
  writeLines("references", calibration ? inForce(calibration) : []);

  const quantity = isLive ? calibration && (calibration.reflectance ? "reflectance" : "radiance") : picture?.quantity;
  for (const id of ["radiance", "reflectance"]) {
    press($(id), id === quantity);
    $(id).disabled = Boolean(held()) || !(replay ? picture?.replay?.has_cube : calibration);
  }
  if (replay && !picture?.replay?.has_white) $("reflectance").disabled = true;
  writeLines("quantity-note", [held() && `a ${held().label.toLowerCase()} frame keeps its own; go live to switch`]);
});
