// Each module binds its own part of the page to the state.

import "./pictures.js";
import "./apertures.js";
import "./classes.js";
import "./exposure.js";
import "./frames.js";
import "./gestures.js";
import "./header.js";
import "./keeping.js";
import "./log.js";
import "./login.js";
import "./maps.js";
import "./marks.js";
import "./panels.js";
import "./picks.js";
import "./readout.js";
import "./references.js";
import "./saved.js";
import "./scale.js";
import "./spectra.js";
import { refresh } from "./link.js";
import { reset, set, state, watchValue } from "./state.js";

const STATUS_MS = 700;

// Picks, scales and bands that were chosen on one camera mean nothing on another.
watchValue(({ status }) => status?.calibration?.identity, (camera) => {
  if (!camera || camera === state.camera) return;
  if (state.camera) reset("picks", "scales", "bandNm", "overNm", "zoom", "pointer");
  set({ camera });
});

set({});
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, STATUS_MS));
}
