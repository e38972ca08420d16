// The conversation: asking, stopping, and bringing it back after a reload.
import { byId } from "../shared/dom.js";
import { refill, showBusy } from "./composer.js";
import { showKeyProblem } from "./key.js";
import { chosenModel, refreshModels } from "./models.js";
import { explain } from "./problems.js";
import { currentSettings } from "./settings.js";
import { loadTurns, saveTurns } from "./storage.js";
import { chatChunks } from "./stream.js";
import { closeInspector } from "./tokens.js";
import { addChunk, messagesOf, newTurn, wasAnswered } from "./turn.js";
import { TurnView } from "./view.js";

const log = byId("chat");
let turns = [];
let running = null;
let textOnly = false; // the user has agreed that a model which cannot see gets no pictures

const cannotSee = () => chosenModel()?.capabilities?.includes("vision") === false;

const actions = {
  retry: () => ask(takeBack()),
  edit: () => refill(takeBack()),
  leaveOutPictures: () => (textOnly = true),
  clear,
};

function takeBack() {
  const { question } = turns.pop();
  closeInspector();
  log.lastChild.remove();
  saveTurns(turns);
  byId("text").focus();
  return question;
}

function keepingUp(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const selecting = !getSelection().isCollapsed && log.contains(getSelection().anchorNode);
  change();
  if (atEnd && !selecting) log.scrollTop = log.scrollHeight;
}

function offerWaysOn(turn, view) {
  if (turn.error || (turn.ended && !wasAnswered(turn))) view.showProblem(...explain(turn, actions));
}

function show(turn) {
  const view = new TurnView(turn);
  offerWaysOn(turn, view);
  log.append(view.node);
  log.scrollTop = log.scrollHeight;
  return view;
}

export async function ask(question) {
  const turn = newTurn(question, chosenModel(), currentSettings());
  const sent = [...turns.filter(wasAnswered), turn];
  const hasPictures = sent.some((each) => each.question.pictures.length);
  turn.withoutPictures = hasPictures && textOnly && cannotSee();
  const messages = messagesOf(sent, { withPictures: !turn.withoutPictures });
  turns.push(turn);
  saveTurns(turns);
  closeInspector();
  const view = show(turn);
  running = new AbortController();
  showBusy(true);
  const error = await receive({ model: chosenModel()?.id, messages, ...turn.settings }, turn, view);
  if (error) turn.error = { message: error.message, code: error.code };
  if (error?.status === 401) showKeyProblem(error);
  if (error?.param?.includes(".content[")) {
    await refreshModels(); // what a model can do may be known only now that it has loaded
    if (cannotSee()) turn.error.code = "cannot_see";
  }
  Object.assign(turn, { ended: true, context: chosenModel()?.context ?? Infinity });
  keepingUp(() => {
    view.update();
    offerWaysOn(turn, view);
  });
  showBusy(false);
  saveTurns(turns);
  refreshModels();
}

// It gives the error that ended the answer, if one did.
async function receive(request, turn, view) {
  const { signal } = running;
  let frame = null;
  refreshModels(() => !turn.meta && !turn.ended);
  try {
    for await (const chunk of chatChunks(request, signal)) {
      addChunk(turn, chunk);
      frame ??= requestAnimationFrame(() => {
        frame = null;
        keepingUp(() => view.update());
      });
    }
    return null;
  } catch (error) {
    return signal.aborted ? null : error;
  } finally {
    cancelAnimationFrame(frame);
  }
}

export const stop = () => running?.abort();

export function clear() {
  stop();
  [turns, textOnly] = [[], false];
  closeInspector();
  log.replaceChildren();
  saveTurns(turns);
  byId("text").focus();
}

export async function restore() {
  turns = await loadTurns();
  textOnly = turns.some((turn) => turn.withoutPictures);
  for (const turn of turns) show(Object.assign(turn, { ended: true }));
  addEventListener("beforeunload", () => turns.at(-1) && !turns.at(-1).ended && saveTurns(turns));
}
