"use strict";
/* include viewer.js */

const POLL_MILLISECONDS = 2000;

// A match has its own score. Other episodes end at a goal, so their score runs on from one to the next.
function playlistOf({ names, episodes }) {
  const total = [0, 0]; // by player
  return episodes.map((episode, index) => {
    const sides = [episode.home, 1 - episode.home];
    const goals = sides.map((team) => episode.goals.filter((goal) => goal.team === team).length);
    if (episode.isMatch) {
      const score = sides.map((team, side) => episode.scoreBefore[team] + goals[side]);
      return { title: `match ${index + 1} (${score.join(" : ")})`, packed: episode };
    }
    const scoreBefore = sides.map((side) => total[side]);
    goals.forEach((count, side) => (total[side] += count));
    const outcome = goals[0] === goals[1] ? "no winner" : `${names[goals[0] > goals[1] ? 0 : 1]} scores`;
    return { title: `${index + 1}: ${episode.goals.length ? outcome : "no goal"}`, packed: { ...episode, scoreBefore } };
  });
}

let shown = JSON.parse(byId("data").textContent);
let newer = null; // a replay from `watch --follow` that waits for the present episode to end
const viewer = new Viewer(shown.field);

function showReplay(replay) {
  [shown, newer] = [replay, null];
  byId("newer").hidden = true;
  document.title = replay.names.join(" against ");
  viewer.load(replay.names, playlistOf(replay));
}

// Each question may make the server play a checkpoint, so a page that nobody looks at asks none.
async function askForANewerReplay() {
  if (!newer && !document.hidden) {
    try {
      newer = await (await fetch(`/after/${shown.checkpoint}`)).json();
      Object.assign(byId("newer"), { hidden: !newer, disabled: false, textContent: `Show ${newer?.names[0]} now` });
    } catch {
      Object.assign(byId("newer"), { hidden: false, disabled: true, textContent: "scrimmage watch --follow has ended" });
    }
  }
  setTimeout(askForANewerReplay, POLL_MILLISECONDS);
}

showReplay(shown);
if (shown.checkpoint) {
  byId("newer").onclick = () => showReplay(newer);
  viewer.beforeNext = () => {
    const beginsAgain = newer !== null || viewer.number === viewer.playlist.length - 1;
    if (beginsAgain) showReplay(newer ?? shown);
    return beginsAgain;
  };
  askForANewerReplay();
}
