// Asking for the token.

import { logIn } from "./link.js";
import { $ } from "./page.js";
import { watch } from "./state.js";

$("login").onsubmit = () => logIn($("token").value);

watch(({ login }) => {
  $("wrong-token").hidden = login !== "wrong";
  if (!login) return $("login").close();
  if ($("login").open) return;
  $("login").showModal();
  $("token").select();
});
