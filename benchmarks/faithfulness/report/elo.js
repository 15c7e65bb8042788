const PAR = 1000;
const PRIOR = 1; // each arm has also tied this many votes with an arm at par, so that a clean sweep stays finite
const LEFT_SHARE = { left: 1, tie: 0.5, right: 0 };

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** For each arm, its votes as the opponent's index and the arm's share of the win. */
function gamesByArm(armCount, votes) {
  const games = Array.from({ length: armCount }, () => []);
  for (const { left, right, choice } of votes) {
    games[left].push({ opponent: right, share: LEFT_SHARE[choice] });
    games[right].push({ opponent: left, share: 1 - LEFT_SHARE[choice] });
  }
  return games;
}

/** The Bradley-Terry fit on the Elo scale, by Zermelo's iteration. The votes' order does not matter. */
function eloScores(games) {
  const wins = games.map((own) => PRIOR / 2 + sum(own.map(({ share }) => share)));
  let strengths = games.map(() => 1);
  for (let change = Infinity; change > 1e-8; ) {
    const next = strengths.map((own, arm) => {
      const played = sum(games[arm].map(({ opponent }) => 1 / (own + strengths[opponent])));
      return wins[arm] / (played + PRIOR / (own + 1));
    });
    change = Math.max(...next.map((strength, arm) => Math.abs(strength / strengths[arm] - 1)));
    strengths = next;
  }
  return strengths.map((strength) => PAR + 400 * Math.log10(strength));
}
