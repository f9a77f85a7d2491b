// Keeps the page current. The search box, and any text that is selected, are left alone.

const PERIOD_MS = 2000;

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10 * PERIOD_MS) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const shown = document.querySelector("main");
  if (!fresh || !shown) throw new Error(`the host answered ${response.status}`);
  const isInUse = shown.contains(document.activeElement) || getSelection()?.isCollapsed === false;
  if (!isInUse && !fresh.isEqualNode(shown)) shown.replaceWith(fresh);
}

/** @param {boolean} isStale */
function mark(isStale) {
  document.querySelector("#stale")?.toggleAttribute("hidden", !isStale);
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  if (document.hidden) continue;
  await refresh().then(
    () => mark(false),
    () => mark(true),
  );
}
