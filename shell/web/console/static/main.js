// The page: the route chooses a view and a feed, and any change draws the whole of it again.

import { caller, randomId, signIn, sleep, whoIsSignedIn } from "./api.js";
import { steadily } from "./approval.js";
import { drawChat, followEnd } from "./chat.js";
import { drawComposer } from "./composer.js";
import { byId, isTouch, say, syncChildren } from "./dom.js";
import { Feed } from "./feed.js";
import { drawInbox, refreshInbox, showInbox } from "./inbox.js";
import { showInspector } from "./inspector.js";
import { statusBadge } from "./labels.js";
import { lettersFor, openOutbox } from "./outbox.js";
import { currentRoute, linkTo } from "./routes.js";
import { drawSidebar, refreshSidebar } from "./sidebar.js";

const POLL_MS = 3000;

let newId = randomId(); // of the conversation that the next first message begins
let route = null;
let feed = null;
let listProblem = null;
let listedStatus = null;
const refreshes = { isRunning: false, isDue: false };
let isDrawDue = false;
let isSignedOut = false;

function navigate() {
  route = currentRoute();
  const id = route.id ?? newId;
  if (feed?.id !== id) {
    feed?.close();
    feed = Object.assign(new Feed(id), { isNew: !route.id });
    follow();
  }
  showInbox(route.view === "inbox");
  draw();
  if (route.view === "inbox") byId("inbox").focus();
  else if (!route.id && !isTouch()) byId("message").focus();
}

/** A browser has six connections for all of a site's tabs, so a hidden tab gives up its stream. */
function follow() {
  if (route.id && !document.hidden && !isSignedOut) feed.open();
  else feed.close();
}

/** One at a time, so that a slow answer cannot replace a newer one. */
async function refresh() {
  refreshes.isDue = true;
  if (refreshes.isRunning) return;
  refreshes.isRunning = true;
  while (refreshes.isDue && !isSignedOut) {
    refreshes.isDue = false;
    const results = await Promise.allSettled([refreshSidebar(), refreshInbox()]);
    listProblem = results.find(({ reason }) => reason)?.reason;
    drawSoon();
  }
  refreshes.isRunning = false;
}

function drawSoon() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  if (isSignedOut) return;
  const view = route.view === "inspector" && !feed.may.review ? "chat" : route.view;
  const letters = lettersFor(feed);
  // Until its first message is stored, a conversation exists only here.
  const isUnborn = feed.problem?.status === 404 && (feed.isNew || letters.length > 0);
  steadily((isHeld) => {
    for (const name of ["chat", "inbox", "inspector"]) byId(name).hidden = name !== view;
    byId("welcome").hidden = route.id !== null;
    drawSidebar();
    drawHeader();
    drawInbox();
    drawComposer(feed, letters);
    drawChat(feed, letters, isHeld);
  });
  showInspector(view === "inspector" ? feed.id : null, route.seq);
  say(byId("banner"), explain((isUnborn ? null : feed.problem) ?? listProblem));
  if (feed.status !== listedStatus) refresh();
  listedStatus = feed.status;
}

function drawHeader() {
  const place = route.view === "inbox" ? "Approvals" : feed.isNew ? "New conversation" : "…";
  const title = feed.seq ? feed.title : place;
  say(byId("title"), title);
  document.title = `${title} · turnfold`;
  const status = feed.status === "idle" ? feed.waits.find((it) => it.for === "timer")?.for : feed.status;
  syncChildren(byId("status"), status ? [status] : [], String, statusBadge);
  byId("tabs").hidden = !feed.may.review;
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
  return problem?.status === 0 ? "The server cannot be reached. Trying again…" : problem?.message;
}

/** A conversation has an address from its first message, so that a reload comes back to it. */
function onWritten({ detail: id }) {
  if (id === newId) {
    newId = randomId();
    if (feed.id === id && route.view === "chat") history.pushState(null, "", linkTo("chat", id));
    navigate();
  }
  followEnd();
}

/** Nothing of the user's stays in view. The page starts again once somebody has signed in. */
async function signOut({ detail: refusal }) {
  if (isSignedOut) return;
  isSignedOut = true;
  feed?.close();
  const notice = byId("signed-out");
  say(byId("why-signed-out"), `${refusal.message}.`);
  notice.hidden = false;
  document.body.replaceChildren(notice);
  document.title = "Signed out · turnfold";
  document.onkeydown = null;
  let user = null;
  while (user === null) {
    await sleep(POLL_MS);
    user = await whoIsSignedIn().catch(() => null);
  }
  if (user !== caller) history.replaceState(null, "", "#/");
  location.reload();
}

document.addEventListener("signedout", signOut);
while (caller === null) {
  await signIn().catch((error) => {
    if (!isSignedOut) say(byId("banner"), explain(error));
    return sleep(POLL_MS);
  });
}
await openOutbox();

document.addEventListener("changed", drawSoon);
document.addEventListener("stale", refresh);
document.addEventListener("written", onWritten);
document.addEventListener("sent", ({ detail: id }) => id === feed.id && !feed.seq && follow());
document.addEventListener("visibilitychange", follow);
addEventListener("hashchange", () => isSignedOut || navigate());

navigate();
while (!isSignedOut) {
  if (!document.hidden) refresh();
  await sleep(POLL_MS);
}
