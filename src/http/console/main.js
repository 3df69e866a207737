// Starts the console: the theme, the sampling that never stops, and the page for each address.

import { call, repeat } from "./api.js";
import { printable } from "./format.js";
import { groupPage, groupsPage } from "./groups.js";
import { overviewPage } from "./overview.js";
import { load } from "./samples.js";
import { topicPage } from "./topic.js";
import { topicsPage } from "./topics.js";

const LOAD_PAUSE_MS = 1000;
const main = document.querySelector("main");
let visit = null;

function pathParts() {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [""];
  }
}

/** A page adds itself to `main`, and stops its work at its signal. */
function route() {
  const [[section, name, tab], isFirst] = [pathParts(), !visit];
  const isChangeOfTab = Boolean(document.activeElement?.closest("main nav"));
  visit?.abort();
  visit = new AbortController();
  document.querySelector("dialog")?.close();
  main.replaceChildren();
  const pages = { topics: [topicsPage, topicPage], groups: [groupsPage, groupPage] };
  const isKnown = Object.hasOwn(pages, section);
  (isKnown ? pages[section][Number(name !== undefined)] : overviewPage)(main, visit.signal, name, tab);
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${isKnown ? section : ""}` ? "page" : null;
  }
  if (!isFirst) ((isChangeOfTab && main.querySelector("nav [aria-current]")) || main.querySelector("h1")).focus();
}

function startTheme() {
  const toggle = document.getElementById("theme");
  const other = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  function use(theme) {
    document.documentElement.dataset.theme = theme;
    toggle.textContent = other() === "dark" ? "Dark" : "Light";
    toggle.ariaLabel = `Switch to the ${other()} theme`;
  }
  use(localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"));
  toggle.addEventListener("click", () => {
    localStorage.setItem("theme", other());
    use(other());
  });
}

async function sampleLoad() {
  const sample = await call("GET", ["load"]);
  const parts = [`node ${sample.node}`, sample.version, sample.user && printable(sample.user)];
  document.getElementById("identity").textContent = parts.filter(Boolean).join(" · ");
  load.take(sample);
}

startTheme();
addEventListener("hashchange", route);
route();
repeat(new AbortController().signal, LOAD_PAUSE_MS, sampleLoad);
