// Pictures from the service. The next is asked for only once the last is drawn, so the view never lags.

import { token } from "./link.js";
import { toast } from "./page.js";
import { set, state, watchValue } from "./state.js";
import { view } from "./view.js";

const FRAME_MS = 50;
const RETRY_MS = 1000;

let [socket, timer, decoding] = [null, null, Promise.resolve()];

function open() {
  const url = new URL("view", location.href.replace(/^http/, "ws"));
  if (token()) url.searchParams.set("token", token());
  socket = Object.assign(new WebSocket(url), {
    binaryType: "arraybuffer",
    onopen: () => {
      set({ isLinked: true, picture: null }); // the service may have another camera by now
      ask();
    },
    onmessage: ({ data }) => (decoding = decoding.then(() => receive(data)).catch(reportError)),
    onclose: () => {
      set({ isLinked: false });
      setTimeout(open, RETRY_MS);
    },
  });
}

function ask() {
  timer ??= setTimeout(() => {
    timer = null;
    const isWanted = socket.readyState === WebSocket.OPEN && !document.hidden;
    if (isWanted) socket.send(JSON.stringify({ ...view(), serial: state.serial }));
  }, FRAME_MS);
}

async function receive(data) {
  if (typeof data === "string") return set({ picture: { problem: data } });
  const end = 4 + new DataView(data).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(data.slice(4, end)));
  if (header.is_lost) {
    if (header.key === state.held?.key) {
      toast(`the ${state.held.label.toLowerCase()} frame is no longer held`, true);
      set({ held: null });
    }
  } else if (header.is_same) {
    set({ picture: { ...state.picture, ...header } });
  } else {
    const bitmap = header.problem ? null : await createImageBitmap(new Blob([data.slice(end)]));
    state.picture?.bitmap?.close();
    set({ picture: { ...header, bitmap } });
  }
  ask();
}

watchValue(view, () => {
  set({ serial: state.serial + 1 });
  ask();
});
document.addEventListener("visibilitychange", ask);
open();
