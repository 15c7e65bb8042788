const byId = (id) => document.getElementById(id);
const poll = JSON.parse(byId("poll").textContent);
const STORAGE_KEY = "conform-votes";
const SHORTEST_LOOK = 500; // ms; the second half of a double click comes sooner

const nameOf = ({ jobs, seed }) => [...jobs.toSorted(), seed].join();

/** Every pair of arms in every scene, in random order and on random sides. */
function shuffledBallots() {
  const ballots = [];
  for (const { text, seed, pictures } of poll.scenes) {
    pictures.forEach((first, index) => {
      for (const second of pictures.slice(0, index)) {
        const pair = Math.random() < 0.5 ? [first, second] : [second, first];
        const vote = { prompt: text, seed, left: pair[0].arm, right: pair[1].arm, jobs: pair.map(({ job }) => job) };
        ballots.splice(Math.floor(Math.random() * (ballots.length + 1)), 0, { vote, pair });
      }
    });
  }
  return ballots;
}

/** A browser may forbid storage or have none left. The vote then goes on, and the page says so. */
function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    byId("unsaved").hidden = false;
  }
}

const storedVotes = () => withStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY))) ?? [];
const ownJobs = new Set(poll.jobs);
let [ballots, everyVote, shownAt] = [shuffledBallots(), storedVotes(), 0];

/** A vote belongs to its two pictures, so it counts in every report that has them. */
const votes = () => everyVote.filter(({ jobs }) => jobs.every((job) => ownJobs.has(job)));

function ballotsLeft() {
  const cast = new Set(votes().map(nameOf));
  return ballots.filter(({ vote }) => !cast.has(nameOf(vote)));
}

function show() {
  const left = ballotsLeft();
  byId("ballot").hidden = !left.length;
  byId("prompt").textContent = left[0]?.vote.prompt;
  left[0]?.pair.forEach(({ uri }, side) => (byId("pair").children[side].src = uri));
  byId("progress").textContent = `Votes: ${votes().length}. Pairs left: ${left.length}. Stop when you like.`;
  for (const id of ["undo", "reveal", "download"]) byId(id).disabled = !votes().length;
  byId("elo").hidden = true;
  shownAt = performance.now();
}

function keep() {
  withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(everyVote)));
  show();
  byId("vote").focus({ preventScroll: true }); // a button that was just disabled or hidden would drop the keys
}

function cast(choice) {
  const [ballot] = ballotsLeft();
  if (!ballot || performance.now() - shownAt < SHORTEST_LOOK) return;
  everyVote.push({ ...ballot.vote, choice });
  keep();
}

function undo() {
  const last = votes().at(-1);
  everyVote = everyVote.filter((vote) => vote !== last);
  const isLast = ({ vote }) => nameOf(vote) === nameOf(last);
  ballots = [...ballots.filter(isLast), ...ballots.filter((ballot) => !isLast(ballot))];
  keep();
}

function standings() {
  const index = (arm) => poll.arms.indexOf(arm);
  const games = gamesByArm(poll.arms.length, votes().map((vote) => ({ ...vote, left: index(vote.left), right: index(vote.right) })));
  const rows = eloScores(games).map((elo, arm) => {
    const [won, tied, lost] = [1, 0.5, 0].map((wanted) => games[arm].filter(({ share }) => share === wanted).length);
    return { arm: poll.arms[arm], elo: Math.round(elo), votes: games[arm].length, won, tied, lost };
  });
  return rows.filter((row) => row.votes).sort((one, other) => other.elo - one.elo);
}

function reveal() {
  const body = byId("elo").querySelector("tbody");
  body.replaceChildren();
  for (const standing of standings()) {
    const row = body.insertRow();
    for (const value of Object.values(standing)) row.insertCell().textContent = value;
  }
  byId("elo").hidden = false;
}

function download() {
  const file = JSON.stringify({ title: document.title, standings: standings(), votes: votes() }, null, 1);
  const href = URL.createObjectURL(new Blob([file], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "votes.json" }).click();
}

/** Keys count only while the vote has the focus and is on screen. */
function pressButtonFor(event) {
  const { top, bottom } = byId(ballotsLeft().length ? "pair" : "progress").getBoundingClientRect();
  const middle = (top + bottom) / 2;
  if (middle < 0 || middle > innerHeight || event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
  const button = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === event.key.toLowerCase());
  if (button) event.preventDefault();
  button?.click();
}

for (const button of document.querySelectorAll("[data-choice]")) button.onclick = () => cast(button.dataset.choice);
byId("undo").onclick = undo;
byId("reveal").onclick = reveal;
byId("download").onclick = download;
byId("vote").addEventListener("keydown", pressButtonFor);
addEventListener("storage", () => {
  everyVote = storedVotes(); // from another tab, whose votes ours would overwrite
  show();
});
show();
