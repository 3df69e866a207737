// Calls to /api/v1, once or again and again.

/** What is wrong at present, by the work that found it. */
const troubles = new Map();

/** `path` is a list of parts. The parameters go in the query of a GET, and otherwise in the body. */
export async function call(method, path, parameters = {}, signal = undefined) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== "");
  // A login in the page's address must not be repeated in that of a call.
  const url = new URL(`api/v1/${path.map(encodeURIComponent).join("/")}`, location.origin + location.pathname);
  const options = { method, signal };
  if (method === "GET") {
    url.search = new URLSearchParams(given);
  } else {
    options.headers = { "Content-Type": "application/json" };
    if (method !== "DELETE") options.body = JSON.stringify(Object.fromEntries(given));
  }
  const response = await fetch(url, options).catch(() => {
    throw new Error("The broker does not answer.");
  });
  const body = await response.json().catch(() => null);
  signal?.throwIfAborted();
  if (!response.ok || !body) throw new Error(body?.error ?? `The broker answered ${response.status}.`);
  return body;
}

function report(owner, message) {
  if (message) troubles.set(owner, message);
  else troubles.delete(owner);
  const banner = document.getElementById("trouble");
  const text = [...new Set(troubles.values())].join(" ");
  if (banner.textContent !== text) banner.textContent = text;
}

/** Runs `work` now, and again `pauseMs` after each run while the page is in view, until `signal`. */
export async function repeat(signal, pauseMs, work) {
  const owner = {};
  signal.addEventListener("abort", () => report(owner));
  while (!signal.aborted) {
    try {
      if (!document.hidden) {
        await work();
        report(owner);
      }
    } catch (error) {
      if (!signal.aborted) report(owner, error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
