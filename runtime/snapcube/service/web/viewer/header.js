// The top of the page: the camera, its rates, its health, and the flags of the frame on screen.

import { $, element, sentence, write, writeLines } from "./page.js";
import { state, watch, watchValue } from "./state.js";
import { held } from "./view.js";

/** The pill's label and kind. It says Live only of a live picture. */
function health(problems) {
  const { offline, status, isLinked, replay, login } = state;
  if (login) return ["Locked", ""];
  if (offline) return ["Disconnected", "bad"];
  if (!status) return ["Connecting", ""];
  if (held() || replay) return [held()?.label ?? "Replay", "still"];
  if (problems.length) return ["Needs attention", "bad"];
  if (!isLinked) return ["No picture: connecting, or too many viewers", ""];
  return status.calibration ? ["Live", "good"] : ["Not calibrated", ""];
}

function showRates({ dropped, makes_cubes, cubes_per_s, frames_per_s, last_cube }) {
  const causes = Object.entries(dropped).filter(([cause, count]) => count && cause !== "uncalibrated");
  const rate = makes_cubes
    ? `${cubes_per_s.toFixed(1)} cubes/s · ${Math.round(1000 * (last_cube?.latency_s ?? 0))} ms`
    : `${frames_per_s.toFixed(1)} frames/s`;
  write("rates", `${rate} · ${causes.reduce((sum, [, count]) => sum + count, 0)} dropped`);
  $("rates").title = causes.map((entry) => entry.join(": ")).join("\n");
}

watch(({ offline, status, login }) => {
  const problems = (offline ? [!login && offline] : [...(status?.problems ?? []), status?.reload_problem]).filter(Boolean);
  const [label, kind] = health(problems);
  write("health", label);
  $("health").className = `pill ${kind}`;
  writeLines("problems", problems);
  $("problems").hidden = !problems.length;
  if (!status) return;
  const { calibration, source } = status;
  const method = calibration && `${calibration.method} on ${calibration.device}`;
  write("source", [sentence(source.name), calibration?.camera, method].filter(Boolean).join(" · "));
  showRates(status);
});

// Each flag comes as its title and its remedy.
watchValue(({ picture }) => picture?.flags ?? [], (flags) => {
  $("flags").replaceChildren(...flags.map(([title]) => element("span", { className: "pill" }, title)));
  $("advice").replaceChildren(...flags.map(([title, remedy]) => element("p", {}, element("b", {}, `${title}. `), remedy)));
  $("advice").hidden = !flags.length;
});
