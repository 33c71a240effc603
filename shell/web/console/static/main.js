// The page: the route chooses a view and a feed, and any change draws the whole of it again.

import { randomId } from "./api.js";
import { drawChat, followEnd } from "./chat.js";
import { drawComposer } from "./composer.js";
import "./controls.js";
import { byId, isTouch, say, syncChildren } from "./dom.js";
import { Feed } from "./feed.js";
import { showInspector } from "./inspector.js";
import { statusBadge } from "./labels.js";
import { loadTitle, refreshLists, titleOf } from "./lists.js";
import { currentRoute, linkTo } from "./routes.js";

const POLL_MS = 3000;

let newId = randomId(); // of the conversation that the next first message begins
let route = null;
let feed = null;
let listProblem = null;
let listedStatus = null;
let isDrawDue = false;

function navigate() {
  route = currentRoute();
  const id = route.id ?? newId;
  if (feed?.id !== id) {
    feed?.close();
    feed = new Feed(id, drawSoon);
    follow();
    if (route.id) loadTitle(id).then(drawSoon);
  }
  draw();
  if (route.view === "inbox") byId("inbox").focus();
  else if (!route.id && !isTouch()) byId("message").focus();
}

/** A browser has six connections for all of a site's tabs, so a hidden tab gives up its stream. */
function follow() {
  if (route.id && !document.hidden) feed.open();
  else feed.close();
}

async function refresh() {
  listProblem = await refreshLists().then(
    () => null,
    (error) => error,
  );
  drawSoon();
}

function drawSoon() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  const view = route.view === "inspector" && !feed.may?.review ? "chat" : route.view;
  for (const name of ["chat", "inbox", "inspector"]) byId(name).hidden = name !== view;
  byId("welcome").hidden = route.id !== null;
  drawHeader();
  drawChat(feed);
  drawComposer(feed, route.id === null);
  showInspector(view === "inspector" ? feed.id : null);
  say(byId("banner"), explain(feed.problem ?? listProblem));
  if (feed.status !== listedStatus) refresh();
  listedStatus = feed.status;
}

function drawHeader() {
  const place = route.view === "inbox" ? "Approvals" : "New conversation";
  const title = route.id ? titleOf(route.id) : place;
  say(byId("title"), title);
  document.title = `${title} · turnfold`;
  const statuses = feed.status && feed.status !== "idle" ? [feed.status] : [];
  syncChildren(byId("status"), statuses, String, statusBadge);
  byId("tabs").hidden = !feed.may?.review;
  for (const view of ["chat", "inspector"]) {
    const ariaCurrent = view === route.view ? "page" : null;
    Object.assign(byId(`${view}-tab`), { href: linkTo(view, feed.id), ariaCurrent });
  }
  const here = route.id ? linkTo("chat", route.id) : route.view === "inbox" ? "#/approvals" : "#/";
  for (const link of byId("sidebar").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === here ? "page" : null;
  }
}

function explain(problem) {
  if (problem?.status === 0) return "The server cannot be reached. Trying again…";
  if (problem?.status === 401) return `You are signed out. ${problem.message}.`;
  return problem?.message;
}

/** A conversation exists, and has an address and a stream, from its first message. */
async function begin() {
  const isShown = feed.id === newId && route.view === "chat";
  newId = randomId();
  if (!isShown) return navigate();
  history.pushState(null, "", linkTo("chat", feed.id));
  route = currentRoute();
  await Promise.all([loadTitle(feed.id), feed.open()]);
  drawSoon();
}

document.addEventListener("sent", ({ detail: id }) => (id === newId ? begin() : followEnd()));
document.addEventListener("stale", refresh);
document.addEventListener("visibilitychange", follow);
addEventListener("hashchange", navigate);

navigate();
while (true) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
