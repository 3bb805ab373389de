// Keeps the elements that have `data-live` up to date. One of them gives the interval in
// `data-refresh`, in seconds. Every page also works without this script.
"use strict";

const seconds = () => Number(document.querySelector("[data-refresh]")?.dataset.refresh);
let timer;

async function refresh() {
  clearTimeout(timer);
  if (document.hidden || !seconds()) return;
  try {
    const response = await fetch(location.href, { headers: { "X-Refresh": "1" } });
    if (response.redirected) return location.reload(); // The session has ended.
    if (response.ok) update(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    // The server is out of reach. The next try may find it.
  }
  schedule();
}

function update(page) {
  document.title = page.title;
  for (const old of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(old.id);
    if (!fresh || fresh.isEqualNode(old)) continue;
    const focused = old.contains(document.activeElement) && document.activeElement.href;
    old.replaceWith(fresh);
    [...fresh.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
  }
}

function schedule() {
  clearTimeout(timer);
  if (seconds()) timer = setTimeout(refresh, seconds() * 1000);
}

document.addEventListener("visibilitychange", refresh);
schedule();
