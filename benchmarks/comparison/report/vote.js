const byId = (id) => document.getElementById(id);
const poll = JSON.parse(byId("poll").textContent);
const storageKey = `conform-votes-${poll.id}`;

const nameOf = ({ scene, left, right }) => [scene, Math.min(left, right), Math.max(left, right)].join();

/** Every pair of arms in every scene, in random order and on random sides. */
function shuffledBallots() {
  const ballots = [];
  for (const scene of poll.scenes.keys()) {
    for (const first of poll.arms.keys()) {
      for (let second = 0; second < first; second++) {
        const [left, right] = Math.random() < 0.5 ? [first, second] : [second, first];
        ballots.splice(Math.floor(Math.random() * (ballots.length + 1)), 0, { scene, left, right });
      }
    }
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

const storedVotes = () => withStorage((storage) => JSON.parse(storage.getItem(storageKey))) ?? [];

let ballots = shuffledBallots();
let votes = storedVotes();

function nextBallot() {
  const cast = new Set(votes.map(nameOf));
  return ballots.find((ballot) => !cast.has(nameOf(ballot)));
}

function show() {
  const ballot = nextBallot();
  byId("ballot").hidden = !ballot;
  if (ballot) {
    const scene = poll.scenes[ballot.scene];
    byId("prompt").textContent = scene.text;
    byId("pair").classList.toggle("pixel-art", scene.pixel_art);
    [ballot.left, ballot.right].forEach((arm, side) => (byId("pair").children[side].src = scene.pictures[arm]));
  }
  byId("progress").textContent = `${votes.length} of ${ballots.length} pairs voted.${ballot ? " Stop when you like." : ""}`;
  for (const id of ["undo", "reveal", "download"]) byId(id).disabled = !votes.length;
  byId("elo").hidden = true;
}

function keep() {
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(votes)));
  show();
}

function vote(choice) {
  const ballot = nextBallot();
  if (!ballot) return;
  votes.push({ ...ballot, choice });
  keep();
}

function undo() {
  const { scene, left, right } = votes.pop();
  const again = { scene, left, right };
  ballots = [again, ...ballots.filter((ballot) => nameOf(ballot) !== nameOf(again))];
  keep();
}

function standings() {
  const games = gamesByArm(poll.arms.length, votes);
  const scores = eloScores(games);
  const rows = poll.arms.map((arm, index) => {
    const own = games[index];
    const [won, tied, lost] = [1, 0.5, 0].map((wanted) => own.filter(({ share }) => share === wanted).length);
    return { arm, elo: Math.round(scores[index]), votes: own.length, won, tied, lost };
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
  const named = votes.map(({ scene, left, right, choice }) => {
    const { text, seed } = poll.scenes[scene];
    return { prompt: text, seed_index: seed, left: poll.arms[left], right: poll.arms[right], choice };
  });
  const file = JSON.stringify({ report: poll.id, title: document.title, standings: standings(), votes: named }, null, 1);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([file], { type: "application/json" }));
  link.download = `votes-${poll.id}.json`;
  link.click();
}

/** Keys count only while the vote is on screen, so that scrolling a table casts none. */
function pressButtonFor(event) {
  const { top, bottom } = byId(nextBallot() ? "pair" : "progress").getBoundingClientRect();
  const middle = (top + bottom) / 2;
  if (middle < 0 || middle > innerHeight || event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
  const button = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === event.key.toLowerCase());
  if (!button) return;
  event.preventDefault();
  button.click();
}

for (const button of document.querySelectorAll("[data-choice]")) button.onclick = () => vote(button.dataset.choice);
byId("undo").onclick = undo;
byId("reveal").onclick = reveal;
byId("download").onclick = download;
addEventListener("keydown", pressButtonFor);
addEventListener("storage", () => {
  votes = storedVotes(); // from another tab, whose votes ours would overwrite
  show();
});
show();
