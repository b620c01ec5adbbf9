// Comforts only: every page works without them.
"use strict";

const REFRESH_MS = 3000;

// Over plain HTTP a browser ignores Clear-Site-Data, so a page that it has kept is asked for again.
addEventListener("pageshow", (event) => {
  if (event.persisted && document.querySelector("form[action=logout]")) {
    document.body.replaceChildren();
    location.reload();
  }
});

// The second click of a double click may land on the next page, where another row has moved under it.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

/**
 * Keeps the focus, what is unfolded, and how far each block is scrolled.
 * @param {Element} shown
 * @param {Element} fresh
 */
function replace(shown, fresh) {
  const parts = (root, kind) => [...root.querySelectorAll(kind)];
  const kinds = ["a", "button", "summary", "details", "pre"];
  const states = kinds.map((kind) => parts(shown, kind).map((it) => [it === document.activeElement, it.open, it.scrollLeft]));
  shown.replaceWith(fresh);
  kinds.forEach((kind, own) => parts(fresh, kind).slice(0, states[own].length).forEach((part, place) => {
    const [hasFocus, open, scrollLeft] = states[own][place];
    Object.assign(part, { open, scrollLeft });
    if (hasFocus) part.focus({ preventScroll: true });
  }));
}

/** Keeps an unfinished request's page up to date, except while its reader selects text. */
function follow() {
  setTimeout(async () => {
    const shown = document.querySelector("#request[data-live]");
    if (!shown) return;
    if (!document.hidden && getSelection().isCollapsed) {
      const text = await fetch(location.href).then((answer) => answer.text(), () => "");
      const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("#request");
      if (fresh) replace(shown, fresh);
    }
    follow();
  }, REFRESH_MS);
}

/**
 * Gives a history's chart a readout, arrow keys, and zooming by a drag.
 * @param {HTMLElement} figure
 */
function explore(figure) {
  const [plot, readout] = [".plot", ".readout"].map((name) => figure.querySelector(name));
  const points = [...plot.querySelectorAll(".point")];
  const texts = points.map((point) => point.removeChild(point.querySelector("title")).textContent);
  let current = points.length - 1;
  /** @type {number | null} */
  let dragStart = null;

  /** @param {number} place */
  const show = (place) => {
    current = Math.max(0, Math.min(points.length - 1, place));
    readout.textContent = texts[current];
    const [first, last] = [dragStart ?? current, current].sort((a, b) => a - b);
    points.forEach((point, own) => point.classList.toggle("lit", own >= first && own <= last));
  };
  /** @param {PointerEvent} event */
  const showUnder = (event) => {
    const box = plot.querySelector("svg").getBoundingClientRect();
    show(Math.floor(((event.clientX - box.left) / box.width) * points.length));
  };

  plot.addEventListener("pointermove", showUnder);
  plot.addEventListener("dragstart", (event) => event.preventDefault());
  plot.addEventListener("pointerdown", (event) => {
    showUnder(event);
    if (event.pointerType === "mouse" && event.button === 0) dragStart = current;
  });
  addEventListener("pointerup", () => {
    const [first, last] = [dragStart ?? current, current].sort((a, b) => a - b);
    dragStart = null;
    if (last - first < 2) return show(current);
    const form = document.querySelector("#window");
    form.elements.from.selectedIndex = first;
    form.elements.to.selectedIndex = last;
    form.submit();
  });
  plot.addEventListener("keydown", (event) => {
    const place = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: points.length }[event.key];
    if (place !== undefined) {
      event.preventDefault();
      show(place);
    } else if (event.key === "Enter" && event.target === plot) {
      location.href = new URL(points[current].getAttribute("href"), document.baseURI);
    }
  });
  plot.tabIndex = 0;
  figure.querySelectorAll("[hidden]").forEach((part) => (part.hidden = false));
  const picked = points.findIndex((point) => point.classList.contains("picked"));
  show(picked < 0 ? current : picked);
}

follow();
document.querySelectorAll("figure.history").forEach(explore);
