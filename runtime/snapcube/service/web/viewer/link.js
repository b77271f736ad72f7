// Requests to the service, and its status.

import { set, state } from "./state.js";

const TIMEOUT_MS = 10000;

export const token = () => sessionStorage.token ?? "";

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  sessionStorage.token = decodeURIComponent(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}
takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);

export function logIn(typed) {
  sessionStorage.token = typed.trim();
  set({ login: null });
  refresh();
}

/** GET, or POST if there is a body: an object, or a file. A refusal throws the server's reason. */
export async function request(name, body) {
  const [sent, isFile] = [token(), body instanceof Blob];
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  // No token has other characters than these, and a header could not carry them.
  if (sent) headers.Authorization = `Bearer ${sent.replace(/[^!-~]/g, " ?")}`;
  const options = body
    ? { method: "POST", body: isFile ? body : JSON.stringify(body) }
    : { signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(`api/${name}`, { headers, ...options }).catch(() => {
    throw new Error("the service does not answer");
  });
  if (response.status === 401 && sent === token()) set({ login: sent ? "wrong" : "missing" });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

let [asked, answered] = [0, 0];

export async function refresh() {
  const number = ++asked;
  const changes = await request("status").then(
    (status) => ({ status, offline: "", login: null }),
    (error) => ({ offline: error.message }),
  );
  if (number < answered) return; // a later request has overtaken it
  answered = number;
  if (changes.status && state.status && changes.status.started !== state.status.started) {
    Object.assign(changes, { picture: state.isLinked ? state.picture : null, peaks: [], refineJob: null });
  }
  set(changes);
}
